gpufuse_add_pytest(ReleasedTests .)
