gpufuse_add_pytest(PythonPackage
  test_api.py test_jax.py test_jax_transforms.py test_cluster.py test_in_place.py)
gpufuse_add_pytest(PyTorchBackend test_pytorch.py test_pytorch_ops.py)
gpufuse_add_pytest(PyTorchQuantised test_quantised.py)
gpufuse_add_pytest(PyTorchTraining test_training.py)
gpufuse_add_pytest(PyTorchExperts test_experts.py test_indexing.py)
gpufuse_add_pytest(PyTorchModules test_modules.py test_origins.py test_warm_calls.py)
gpufuse_add_pytest(BatchInvariance test_batch_invariance.py test_batch_invariance_layers.py)
gpufuse_add_pytest(Numerics test_numerics.py)

set(GPUFUSE_TEST_PYTHON "${GPUFUSE_NEWEST_PYTHON}")
gpufuse_add_pytest(NewestFrameworks
  test_jax.py test_jax_transforms.py test_numerics.py test_pytorch.py test_pytorch_ops.py)
gpufuse_add_pytest(NewestQuantised test_quantised.py test_torchao.py)
gpufuse_add_pytest(NewestDeployment
  test_modules.py test_origins.py test_warm_calls.py test_deployment.py)
gpufuse_add_pytest(NewestTraining test_training.py)
gpufuse_add_pytest(NewestExperts test_experts.py test_indexing.py)
