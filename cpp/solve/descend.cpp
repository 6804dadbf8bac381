#include "solve/descend.hpp"

#include <list>

#include "optimize/projected.hpp"

namespace ff {
namespace {

// Records an iteration that ended at the course's x. Returns whether to go on.
bool report_step(const Course& course) {
  Problem& problem = *course.problem;
  const Value& value = course.outcome.value;
  if (!problem.monitor.step(value.residual, [&] { return problem.snapshot(*course.x); })) {
    return false;
  }
  return !(course.descent.finished && course.descent.finished(*course.x, value));
}

// One course's L-BFGS, which asks for evaluations and is told their results.
class Walker {
 public:
  explicit Walker(Course& course)
      : course_(course),
        problem_(*course.problem),
        lbfgs_(whitened(*course.x), course.descent.inverse_curvature, course.descent.goal) {}

  Problem::Point ask() {
    trial_ = lbfgs_.trial();
    problem_.from_whitened(trial_);
    return {&problem_, &trial_, &lbfgs_.gradient()};
  }

  // Returns whether to go on. Adds the iterate to `rough` if its evaluation must be sharpened.
  bool tell(const Value& value, std::vector<Problem::Point>& rough) {
    problem_.pull_back(lbfgs_.gradient());
    const bool moved = lbfgs_.tell(value);
    Outcome& outcome = course_.outcome;
    outcome = {lbfgs_.value(), false};
    if (moved) {
      course_.x->swap(trial_);
      if (!report_step(course_)) return false;
    }
    if (lbfgs_.ending() == Ending::kOutOfSteps) return false;
    const bool ended = lbfgs_.ending() != Ending::kRunning;
    if (problem_.is_too_rough(*course_.x, outcome.value.residual, ended)) {
      rough.push_back({&problem_, course_.x});
      lbfgs_.reopen();
    } else if (ended) {
      outcome.settled = true;
      return false;
    }
    return problem_.monitor.may_continue();
  }

 private:
  Vector whitened(Vector x) const {
    problem_.to_whitened(x);
    return x;
  }

  Course& course_;
  Problem& problem_;
  Lbfgs lbfgs_;
  Vector trial_;
};

void descend_within(Course& course) {
  Problem& problem = *course.problem;
  const auto unwhitened = [&](Vector z) {
    problem.from_whitened(z);
    return z;
  };
  const Objective objective = [&](const Vector& z, Vector& gradient) {
    course.outcome.value = problem.evaluate(unwhitened(z), gradient);
    problem.pull_back(gradient);
    return course.outcome.value;
  };
  Index steps = 0;
  bool going = true;
  const Observer observer = [&](const Vector& z, double) {
    ++steps;
    *course.x = unwhitened(z);
    going = report_step(course);
    return going;
  };
  const Sharpener sharpener = [&](const Vector& z, double misfit, bool final) {
    const Vector x = unwhitened(z);
    if (!problem.is_too_rough(x, misfit, final)) return false;
    problem.sharpen(x);
    return true;
  };
  Vector z = *course.x;
  problem.to_whitened(z);
  const Goal& goal = course.descent.goal;
  const Value value = minimize_within(
      objective, [&](Vector& at) { problem.project(at); }, z, course.descent.inverse_curvature,
      goal, problem.monitor, observer, sharpener);
  *course.x = unwhitened(std::move(z));
  course.outcome = {value, going && steps < goal.iterations && !problem.monitor.halted()};
}

}  // namespace

Outcome descend(Problem& problem, Vector& x, const Descent& descent) {
  Course course{&problem, &x, descent};
  descend_together({&course, 1});
  return course.outcome;
}

void descend_together(std::span<Course> courses) {
  std::list<Walker> walkers;
  for (Course& course : courses) {
    if (course.problem->is_constrained()) {
      descend_within(course);
    } else {
      walkers.emplace_back(course);
    }
  }
  std::vector<Problem::Point> trials;
  std::vector<Problem::Point> rough;
  while (!walkers.empty()) {
    trials.clear();
    for (Walker& walker : walkers) trials.push_back(walker.ask());
    trials[0].problem->evaluate_together(trials);
    rough.clear();
    auto walker = walkers.begin();
    for (const Problem::Point& trial : trials) {
      walker = walker->tell(trial.value, rough) ? std::next(walker) : walkers.erase(walker);
    }
    if (!rough.empty()) rough[0].problem->sharpen_together(rough);
  }
}

}  // namespace ff
