gpufuse_add_pytest(Calibration test_peers.py test_forms.py)
