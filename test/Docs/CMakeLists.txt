gpufuse_add_pytest(Docs test_manual.py)
