// Written by `./dev bench gpu_results`. See docs/cost-model.md.
// h100: 405 timings of 15 kernels.
// Published: off by 5.2% at the median, and chooses 1.074x the best.
// Refitted, held out: off by 4.3% at the median, and chooses 1.061x the best.
{"h100",
 {.launchUs = 1.987,
  .setupUs = 0.5702,
  .clusterUs = 0.3425,
  .latencyUs = 0.6244,
  .splitUs = 2.533,
  .tensorEfficiency = 0.9657,
  .throttleLoss = 0.1954,
  .throttleUs = 210.6,
  .dramEfficiency = 0.8564,
  .writeCost = 1.118,
  .residentShare = 0.06917,
  .l2BytesPerCycle = 58.4,
  .portBytesPerCycle = 81.31,
  .storeBytesPerCycle = 16.48,
  .sharedBytesPerCycle = 171.6,
  .stepCycles = 25,
  .tileCycles = 243.8,
  .overlap = 4.661,
  .memoryOverlap = 3.302}},
