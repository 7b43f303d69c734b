//===- Decisions.cpp - The choices that one plan makes --------------------===//

#include "Decisions.h"

using namespace gpufuse;
using namespace gpufuse::fusion;
using llvm::StringRef;

// `--choice` takes these spellings and tuning caches store them, so they never
// change. test/Released holds them to that.

/// What comes before and after the sizes, in the order of Subject.
static constexpr std::pair<StringRef, StringRef> kSubjects[] = {
    {"epilogue of ", ""},
    {"3 accumulators of ", ""},
    {"4 accumulators of ", ""},
    {"column reduction of ", ""},
    {"row reduction of ", ""},
    {"group reduction of ", ""},
    {"deferred row scale of ", ""},
    {"row statistics for ", ""},
    {"left operand of ", ""},
    {"slices of ", ""},
    {"row scale of ", " input"},
    {"row scale of ", " input with other uses"},
    {"row scale of ", " between GEMMs"},
    {"row scale of ", " between GEMMs with other uses"}};
static_assert(std::size(kSubjects) ==
              int(Subject::SharedScaleBetweenGemms) + 1);

/// In the order of Option.
static constexpr StringRef kOptions[] = {
    "apart",          "fused",          "merged",
    "partials",       "in place",       "in the main loop",
    "shared",         "split",          "whole",
    "after the GEMM", "before the GEMM"};
static_assert(std::size(kOptions) == int(Option::BeforeGemm) + 1);

Answers fusion::parseAnswers(const FusionChoices &choices) {
  Answers answers;
  for (const auto &[key, text] : choices) {
    const StringRef *option = llvm::find(kOptions, text);
    for (auto [subject, spelling] : llvm::enumerate(kSubjects))
      if (StringRef sizes = key; option != std::end(kOptions) &&
                                 sizes.consume_front(spelling.first) &&
                                 sizes.consume_back(spelling.second))
        answers[{Subject(subject), sizes.str()}] = Option(option - kOptions);
  }
  return answers;
}

bool gpufuse::isKnownChoice(const std::string &key, const std::string &option) {
  return !parseAnswers({{key, option}}).empty();
}

FusionDecision Decision::spell() const {
  auto [before, after] = kSubjects[int(question.subject)];
  FusionDecision spelled = {.key = (before + question.sizes + after).str(),
                            .taken = kOptions[int(taken)].str()};
  for (Option option : options)
    spelled.options.emplace_back(kOptions[int(option)]);
  return spelled;
}

Option Decisions::decide(const Question &question,
                         llvm::ArrayRef<Option> options) {
  auto answer = answers.find(question);
  Option taken =
      answer != answers.end() && llvm::is_contained(options, answer->second)
          ? answer->second
          : options.front();
  if (options.size() > 1 && asked.insert(question).second)
    made.push_back({question, llvm::to_vector<4>(options), taken});
  return taken;
}
