gpufuse_add_pytest(PythonPackage test_api.py test_jax.py test_cluster.py)
gpufuse_add_pytest(PyTorchBackend test_pytorch.py test_pytorch_ops.py)
