// What the power-loss test does to some keys, and its model of what a power loss may leave of them.
#pragma once

#include <memory>
#include <random>

#include <shmq/shmq.hpp>

#include "support/trials.hpp"

namespace shmq::test {

/// The model knows the present state, and every state since the last sync. Its checks throw.
class Subject {
 public:
  virtual ~Subject() = default;

  /// Opens handles. After a power loss, also makes what has survived the model's only state.
  virtual void attach(const Store& store) = 0;
  virtual void detach() = 0;
  /// One random call. Returns whether it was a write that the policy `always` makes durable.
  virtual bool step(std::mt19937_64& random) = 0;
  /// The present state is on the disk.
  virtual void synced() = 0;
  /// Whether a store that has been through a power loss is one that the model allows.
  virtual void check(const Store& store) const = 0;
  /// After check(): whether it also goes on working. This may use the store up.
  virtual void exercise(const Store& store) const = 0;
};

inline void require_no_fault(const Store& store) {
  for (const Finding& finding : Observer::open(store.path().native()).check()) {
    require(finding.severity != Finding::Severity::fault, finding.file, ": ", finding.problem);
  }
}

std::unique_ptr<Subject> stream_subject(Policy policy);
std::unique_ptr<Subject> dead_letter_subject();
std::unique_ptr<Subject> retry_subject();
std::unique_ptr<Subject> schedule_subject();
std::unique_ptr<Subject> order_subject();
std::unique_ptr<Subject> list_subject();
std::unique_ptr<Subject> keys_subject();

}  // namespace shmq::test
