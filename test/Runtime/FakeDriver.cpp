//===- FakeDriver.cpp - A driver that only describes its cards ------------===//
//
// FAKE_DRIVER holds the driver's version, and then a line for each card:
//
//     CAPABILITY SMS MHZ MEMORY_MHZ BUS_BITS L2_MIB NAME
//
// A semicolon ends a line.
//
//===----------------------------------------------------------------------===//

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdio>
#include <cstdlib>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace {

struct Card {
  int capability, sms, clockMhz, memoryMhz, busBits, l2Mebibytes;
  std::string name;
};

int version = 0;
std::vector<Card> cards;

} // namespace

CUresult cuInit(unsigned) {
  std::istringstream text(std::getenv("FAKE_DRIVER"));
  (text >> version).ignore();
  cards.clear();
  Card card;
  while (text >> card.capability >> card.sms >> card.clockMhz >>
             card.memoryMhz >> card.busBits >> card.l2Mebibytes &&
         std::getline(text >> std::ws, card.name, ';'))
    cards.push_back(card);
  return cards.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion) {
  *driverVersion = version;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = static_cast<int>(cards.size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return size_t(ordinal) < cards.size() ? CUDA_SUCCESS
                                        : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
  std::snprintf(name, len, "%s", cards[dev].name.c_str());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib,
                              CUdevice dev) {
  const Card &card = cards[dev];
  std::map<CUdevice_attribute, int> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, card.capability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, card.capability % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, card.sms},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, card.clockMhz * 1000},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, card.memoryMhz * 1000},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, card.busBits},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, card.l2Mebibytes << 20}};
  *pi = values[attrib];
  return CUDA_SUCCESS;
}
