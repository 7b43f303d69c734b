gpufuse_add_pytest(Dev test_dev.py)
