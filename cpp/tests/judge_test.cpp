// `judge` as a table: sound evidence passes, and each flaw raises its own doubt, with a message.
#include <set>

#include "solve/verdict.hpp"
#include "tests/harness.hpp"

namespace ff {
namespace {

Evidence sound() {
  Evidence e{.misfit = 0.05, .error = 0.02, .census = Census{800, 100}};
  e.noise = {.declared = 1, .found = 1.9};
  e.rival_model = {Reason::kComplexSignal, 0.8};
  e.skill = 0.9;
  e.recurrence = {.starts = 4, .agreeing = 2, .needed = 2};
  e.crowding = 0.125;
  e.spare_for_noise = 700;
  return e;
}

struct Row {
  Reason reason;
  std::function<void(Evidence&)> spoil;
};

std::vector<Row> flaws() {
  using enum Reason;
  std::vector<Row> rows = {{kTooFew, [](Evidence& e) { e.census = {100, 100}; }},
                           {kNoiseUnknown, [](Evidence& e) { e.spare_for_noise = 5; }},
                           {kNotPositive, [](Evidence& e) { e.negative_part = 0.3; }},
                           {kAllNegative, [](Evidence& e) { e.all_negative = true; }},
                           {kSeparated, [](Evidence& e) { e.separated = true; }},
                           {kSaddle, [](Evidence& e) { e.least_misfit = 0.01; }},
                           {kUndetermined, [](Evidence& e) { e.undetermined = {"row", 3}; }},
                           {kGroups, [](Evidence& e) { e.groups = 2; }},
                           {kMoreNoiseThanDeclared, [](Evidence& e) { e.noise->found = 2.1; }},
                           {kNoBetterThanChance, [](Evidence& e) { e.skill = -0.01; }},
                           {kNoBetterThanChance, [](Evidence& e) { e.skill = NAN; }},
                           {kCrowded, [](Evidence& e) { e.crowding = 0.8; }},
                           {kLocalMinimum, [](Evidence& e) { e.recurrence->agreeing = 1; }},
                           {kNotUnique, [](Evidence& e) { e.rival_distance = 0.4; }},
                           {kTooNoisy, [](Evidence& e) { e.error = 0.71; }},
                           {kTooNoisy, [](Evidence& e) { e.error = NAN; }}};
  for (const Reason rival : {kAmplitudes, kIntensities, kComplexSignal, kHigherRank, kWrongPrior,
                             kCentered, kNotCentered}) {
    rows.push_back({rival, [rival](Evidence& e) { e.rival_model = {rival, 0.2}; }});
  }
  return rows;
}

FF_TEST(sound_evidence_converges) {
  const Controls controls{.max_iter = 10};
  const Report report = conclude(Monitor(controls), sound(), {}, "all is well");
  FF_CHECK(report.converged() && !report.reason && report.message == "all is well");
}

FF_TEST(each_flaw_raises_its_own_doubt) {
  const Controls controls{.max_iter = 10};
  std::set<std::string> messages;
  for (const Row& row : flaws()) {
    const test::Case label(format("reason %d", int(row.reason)));
    Evidence evidence = sound();
    row.spoil(evidence);
    const Report report = conclude(Monitor(controls), evidence, {}, "");
    FF_CHECK(report.status == Status::kAmbiguous && report.reason == row.reason);
    FF_CHECK(!report.message.empty() && messages.insert(report.message).second);
  }
}

FF_TEST(a_halted_solve_never_converges) {
  const Controls controls{.max_iter = 0};
  Monitor monitor(controls);
  FF_CHECK(!monitor.may_continue());
  FF_CHECK(conclude(monitor, sound(), {}, "").status == Status::kMaxIter);
}

}  // namespace
}  // namespace ff
