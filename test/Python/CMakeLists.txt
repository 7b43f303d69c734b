gpufuse_add_pytest(PythonPackage test_api.py test_jax.py -k "not tune and not explain")
gpufuse_add_pytest(PyTorchBackend test_pytorch.py test_pytorch_ops.py -k "not tuned")
