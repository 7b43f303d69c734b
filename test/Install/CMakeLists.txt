gpufuse_add_pytest(InstalledTree test_tree.py)
gpufuse_add_pytest(Wheel test_wheel.py)
