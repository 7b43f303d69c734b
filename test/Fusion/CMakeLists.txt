gpufuse_add_pytest(FusionLayers test_layers.py)
