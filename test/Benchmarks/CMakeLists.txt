gpufuse_add_pytest(Benchmarks
  test_audit.py test_bindings.py test_contenders.py test_gpu_results.py test_jobs.py test_kernels.py
  test_sass.py test_workloads.py)
gpufuse_add_pytest(GpuKit test_kit.py)
