//===- TensorFilesTest.cpp - Tensors, safetensors and files ---------------===//

#include "StatusMatchers.h"
#include "gpufuse/Support/Checksum.h"
#include "gpufuse/Support/Files.h"
#include "gpufuse/Support/Safetensors.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <filesystem>

using namespace gpufuse;
using namespace gpufuse::test;
namespace fs = std::filesystem;

static HostTensor fromCode(ElementType type, unsigned code) {
  return {type,
          {},
          std::string(reinterpret_cast<char *>(&code), getByteWidth(type))};
}

static double roundTo(ElementType type, double value) {
  HostTensor tensor = HostTensor::getZeros(type, {});
  tensor.set(0, value);
  return tensor.get(0);
}

TEST(HostTensor, DecodesKnownValues) {
  EXPECT_EQ(fromCode(ElementType::F16, 0x7BFF).get(0), 65504);
  EXPECT_EQ(fromCode(ElementType::F16, 0x8001).get(0), -0x1p-24);
  EXPECT_EQ(fromCode(ElementType::BF16, 0x3FC0).get(0), 1.5);
  EXPECT_EQ(fromCode(ElementType::F8E4M3, 0x7E).get(0), 448);
  EXPECT_TRUE(std::isnan(fromCode(ElementType::F8E4M3, 0x7F).get(0)));
  EXPECT_EQ(fromCode(ElementType::F8E5M2, 0xFC).get(0), -INFINITY);
  EXPECT_EQ(fromCode(ElementType::I8, 0xFF).get(0), -1);
  EXPECT_EQ(roundTo(ElementType::F32, 0.1), 0.1f);
  EXPECT_EQ(roundTo(ElementType::F16, 65520), INFINITY);
  EXPECT_EQ(roundTo(ElementType::F16, 1e-300), 0);
}

TEST(HostTensor, RoundsEveryGapToNearestEven) {
  for (ElementType type : {ElementType::F16, ElementType::BF16,
                           ElementType::F8E4M3, ElementType::F8E5M2}) {
    for (unsigned code = 0;; ++code) {
      double low = fromCode(type, code).get(0);
      double high = fromCode(type, code + 1).get(0);
      if (!std::isfinite(high))
        break;
      double middle = (low + high) / 2;
      ASSERT_EQ(roundTo(type, std::nextafter(middle, low)), low);
      ASSERT_EQ(roundTo(type, std::nextafter(middle, high)), high);
      ASSERT_EQ(roundTo(type, -middle), code % 2 ? -high : -low);
    }
  }
}

static std::string makeFile(const std::string &header, size_t dataBytes) {
  uint64_t size = header.size();
  return std::string(reinterpret_cast<char *>(&size), 8) + header +
         std::string(dataBytes, '\1');
}

TEST(Safetensors, RoundTrips) {
  NamedTensors tensors = {
      {"mask", {ElementType::I1, {3}, {1, 0, 1}}},
      {"scalar", fromCode(ElementType::F32, 0x3F800000)},
      {"empty", HostTensor::getZeros(ElementType::BF16, {0, 4})}};
  EXPECT_EQ(parseSafetensors(serializeSafetensors(tensors)).value(), tensors);
}

TEST(Safetensors, NamesWhatIsWrong) {
  auto parse = [](const std::string &entry, size_t dataBytes) {
    return parseSafetensors(makeFile("{\"x\":{" + entry + "}}", dataBytes));
  };
  std::string f16 = R"("dtype":"F16",)";
  EXPECT_TRUE(parse(f16 + R"("shape":[2],"data_offsets":[0,4])", 4).ok());
  EXPECT_TRUE(failsWith(parse(f16 + R"("shape":[2],"data_offsets":[0,4])", 3),
                        "there are 3 bytes of data"));
  EXPECT_TRUE(failsWith(parse(f16 + R"("shape":[3],"data_offsets":[0,4])", 4),
                        "f16[3], which is not 4 bytes"));
  EXPECT_TRUE(failsWith(
      parse(f16 + R"("shape":[4294967296,4294967296],"data_offsets":[0,0])", 0),
      "which is not 0 bytes"));
  EXPECT_TRUE(failsWith(parse(f16 + R"("shape":[-2],"data_offsets":[0,4])", 4),
                        "needs a dtype, a shape"));
  EXPECT_TRUE(
      failsWith(parse(R"("dtype":"C64","shape":[],"data_offsets":[0,8])", 8),
                "unsupported type C64"));
  EXPECT_TRUE(failsWith(parseSafetensors("abc"), "only 3 bytes"));
  EXPECT_TRUE(failsWith(parseSafetensors("func.func @main"), "header claims"));
  EXPECT_TRUE(failsWith(parseSafetensors(makeFile(std::string(200000, '['), 0)),
                        "not a JSON object"));
}

TEST(Checksum, MatchesZlib) {
  EXPECT_EQ(getCrc32(""), 0u);
  EXPECT_EQ(getCrc32("123456789"), 0xCBF43926u);
}

namespace {
struct Files : testing::Test {
  void SetUp() override { fs::create_directories(folder); }
  void TearDown() override { fs::remove_all(folder); }
  ptrdiff_t countFiles() const {
    return std::distance(fs::directory_iterator(folder), {});
  }
  /// Writes more than the process may, which is how a full disk looks.
  absl::Status writePastLimit(void (*onLimit)(int)) const {
    rlimit limit = {1024, 1024};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, onLimit);
    return writeFileAtomically(path, std::string(4096, 'x'));
  }

  fs::path folder =
      testing::TempDir() + "gpufuse-files-" + std::to_string(getpid());
  std::string path = folder / "file";
};
} // namespace

TEST_F(Files, ReplacesThroughALinkAndKeepsTheMode) {
  ASSERT_TRUE(isOk(writeFileAtomically(path, "old")));
  fs::permissions(path, fs::perms::owner_all);
  fs::create_symlink(path, folder / "link");
  ASSERT_TRUE(isOk(writeFileAtomically(folder / "link", "new")));
  EXPECT_EQ(readFile(path).value(), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_all);
  EXPECT_EQ(countFiles(), 2);
}

TEST_F(Files, AFailedWriteLeavesTheOldFile) {
  ASSERT_TRUE(isOk(writeFileAtomically(path, "old")));
  EXPECT_EXIT(_exit(!writePastLimit(SIG_IGN).ok()), testing::ExitedWithCode(1),
              "");
  EXPECT_EQ(readFile(path).value(), "old");
  EXPECT_EQ(countFiles(), 1);
}

TEST_F(Files, BeingKilledInAWriteLeavesTheOldFile) {
  ASSERT_TRUE(isOk(writeFileAtomically(path, "old")));
  EXPECT_EXIT(writePastLimit([](int) { raise(SIGKILL); }).IgnoreError(),
              testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(readFile(path).value(), "old");
}

TEST_F(Files, ErrorsNameThePath) {
  EXPECT_TRUE(failsWith(readFile(path), "file': No such file"));
  EXPECT_TRUE(failsWith(readFile(folder), "Is a directory"));
  EXPECT_TRUE(
      failsWith(writeFileAtomically(path + "/below", ""), "cannot write"));
  ASSERT_TRUE(isOk(writeFileAtomically(path, "12345")));
  EXPECT_TRUE(failsWith(readFile(path, 4), "larger than the limit of 4 bytes"));
}
