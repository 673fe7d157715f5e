#include <set>

#include "handles.hpp"

namespace shmq::python {
namespace {

// An argument that chooses dead letters: as themselves, or by the IDs that their entries had.
class Letters {
 public:
  Letters() = default;
  explicit Letters(nb::handle source) {
    const nb::object items =
        nb::isinstance<PyEntry>(source) ? nb::object(nb::make_tuple(source)) : tuple_of(source);
    for (const nb::handle item : items) {
      if (nb::isinstance<PyEntry>(item)) {
        letters_.insert(key_of(nb::cast<const PyEntry&>(item).get()));
      } else {
        ids_.push_back(id_of(item));
      }
    }
  }

  // Another group can have a letter for the same entry, so only letters that `among` has count.
  [[nodiscard]] std::vector<Id> entry_ids(const DeadLetters& among) const {
    std::vector<Id> ids = ids_;
    if (letters_.empty()) return ids;
    const Batch found = among.list({letters_.begin()->letter, letters_.rbegin()->letter});
    for (const Entry& letter : found) {
      if (const Key key = key_of(letter); letters_.contains(key)) ids.push_back(key.entry);
    }
    return ids;
  }

 private:
  struct Key {
    Id letter;
    Id entry;
    std::string stream;
    std::string group;
    auto operator<=>(const Key&) const = default;
  };

  static Key key_of(const Entry& letter) {
    const auto field = [&](std::string_view name) { return letter.find(name).value_or(""); };
    const std::optional<Id> entry = Id::parse(field("dead.id"));
    if (!entry) {
      throw Error(Errc::invalid_argument, "the entry " + to_string(letter.id()) +
                                              " is no dead letter: it has no ID in 'dead.id'");
    }
    return {letter.id(), *entry, std::string(field("dead.stream")),
            std::string(field("dead.group"))};
  }

  std::vector<Id> ids_;
  std::set<Key> letters_;
};

}  // namespace
}  // namespace shmq::python

SHMQ_IN_NANOBIND(SHMQ_CASTER(shmq::python::Letters,
                             "shmq._native.Entry | collections.abc.Iterable[shmq._native.Entry | "
                             "shmq._native.Id | str | bytes]",
                             "None", Letters(source), none()))

SHMQ_IN_NANOBIND(SHMQ_WORDS(shmq::WorkerEvent::Kind,
                            "'failed', 'dead_lettered', 'stuck', 'moved', 'gone', 'missed', "
                            "'dropped', 'postponed', 'expired'"))

namespace shmq::python {
namespace {

// Its calls keep the GIL, so none is under way when the handler returns.
struct PyJob {
  [[nodiscard]] Job& get() const {
    if (job == nullptr) throw nb::value_error("this job's handler has returned");
    return *job;
  }
  Job* job = nullptr;
};

struct PyEvent {
  WorkerEvent::Kind kind{};
  Id id;
  std::uint32_t deliveries = 0;
  std::string error;
  std::uint64_t count = 0;
};

// One run of a worker. What a callback raises ends the run, and is raised again after that.
class Run {
 public:
  WorkerStats run(std::vector<Group> groups, WorkerOptions options, nb::handle handler,
                  nb::handle on_event, const std::stop_source* stop) {
    if (!on_event.is_none()) {
      options.on_event = [&](const WorkerEvent& event) {
        with_gil([&] {
          const nb::object shown = nb::cast(PyEvent{event.kind, event.id, event.deliveries,
                                                    std::string(event.error), event.count});
          run_python([&] { return PyObject_CallOneArg(on_event.ptr(), shown.ptr()); });
        });
      };
    }
    const auto handle = [&](const Entry& /*entry*/, Job& job) {
      std::optional<std::string> error = "its worker was interrupted";
      with_gil([&] { error = call_handler(handler, job); });
      if (error) throw std::runtime_error(*error);
    };
    const Worker worker(std::move(groups), handle, std::move(options));
    if (stop == nullptr) return {};
    const std::stop_callback forward(stop->get_token(), [this] { stop_.request_stop(); });
    call_.release();
    WorkerStats stats;
    try {
      stats = worker.run(stop_.get_token());
    } catch (const Error&) {
      if (!raised_) throw;
    }
    call_.acquire();
    if (raised_) std::rethrow_exception(raised_);
    return stats;
  }

 private:
  template <class Work>
  void with_gil(Work work) {
    const Call::Pause pause(call_);
    try {
      if (PyErr_Occurred() != nullptr) nb::raise_python_error();  // A signal handler's: see Call.
      work();
    } catch (const nb::python_error&) {
      if (!raised_) raised_ = std::current_exception();
      stop_.request_stop();
    }
  }

  // The handler returns the text of its failure, or None.
  static std::optional<std::string> call_handler(nb::handle handler, Job& job) {
    const nb::object entry = nb::cast(PyEntry{Hold::of(job.keep_entry())});
    const nb::object control = nb::cast(PyJob{&job});
    PyObject* const result = or_sleep_at_exit([&] {
      return PyObject_CallFunctionObjArgs(handler.ptr(), entry.ptr(), control.ptr(), nullptr);
    });
    nb::inst_ptr<PyJob>(control)->job = nullptr;
    const nb::object error = checked(result);
    if (error.is_none()) return std::nullopt;
    nb::object keeper;
    return std::string(bytes_of(error, keeper));
  }

  std::exception_ptr raised_;  // Before `call_`, so that it goes with the GIL held.
  std::stop_source stop_;
  Call call_{false};
};

void bind_worker_records(nb::module_& module) {
  bind_record<PyEvent>(module, "WorkerEvent",
                       "Something other than an entry being handled and acknowledged.")
      .def_ro("kind", &PyEvent::kind)
      .def_ro("id", &PyEvent::id)
      .def_ro("deliveries", &PyEvent::deliveries)
      .def_ro("error", &PyEvent::error)
      .def_ro("count", &PyEvent::count);
  bind_record<WorkerStats>(module, "WorkerStats",
                           "To how many entries each thing happened in one run.")
      .def_ro("acknowledged", &WorkerStats::acknowledged)
      .def_ro("failed", &WorkerStats::failed)
      .def_ro("dead_lettered", &WorkerStats::dead_lettered)
      .def_ro("stuck", &WorkerStats::stuck)
      .def_ro("moved", &WorkerStats::moved)
      .def_ro("gone", &WorkerStats::gone)
      .def_ro("missed", &WorkerStats::missed)
      .def_ro("dropped", &WorkerStats::dropped)
      .def_ro("postponed", &WorkerStats::postponed)
      .def_ro("expired", &WorkerStats::expired);
}

void bind_worker(nb::module_& module) {
  nb::class_<PyJob>(module, "Job", "A handler's control over its entry, until it returns.")
      .def(
          "retry_after", [](const PyJob& self, Duration delay) { self.get().retry_after(delay); },
          "delay"_a, "Has the entry delivered again later. This delivery does not count.")
      .def(
          "reject", [](const PyJob& self, std::string_view reason) { self.get().reject(reason); },
          "reason"_a, "Makes the entry a dead letter at once.")
      .def(
          "extend_lease", [](const PyJob& self) { return self.get().extend_lease(); },
          "Starts the lease afresh. False if the entry is no longer this worker's.")
      .def(
          "reply",
          [](const PyJob& self, const Content& reply) { return self.get().reply(reply.message()); },
          "message"_a, "Answers a request. False if the entry is none, or its requester has gone.")
      .def_prop_ro(
          "stop_requested",
          [](const PyJob& self) { return self.get().stop_token().stop_requested(); },
          "Whether the worker is to stop. A handler that gives up for that should raise.");

  nb::class_<std::stop_source>(module, "_Stop")
      .def(nb::init())
      .def("request", [](std::stop_source& self) { self.request_stop(); });
  module.def(
      "_run_worker",
      [](const std::vector<PyGroup>& groups, nb::handle handler, nb::handle on_event,
         const std::stop_source* stop, const std::string& name,
         Integer<std::uint32_t, "max_deliveries", 1, Entry::max_deliveries> max_deliveries,
         Duration retry_delay, Duration max_retry_delay, Duration lease,
         const std::optional<std::string>& dead_letter_stream, Duration spin,
         const std::optional<std::string>& order_by) {
        std::vector<Group> plain_groups;
        plain_groups.reserve(groups.size());
        for (const PyGroup& one : groups) plain_groups.push_back(one.group);
        return Run().run(std::move(plain_groups),
                         {.name = name,
                          .max_deliveries = max_deliveries,
                          .retry_delay = retry_delay,
                          .max_retry_delay = max_retry_delay,
                          .lease = lease,
                          .dead_letter_stream = dead_letter_stream,
                          .spin = spin,
                          .order_by = order_by},
                         handler, on_event, stop);
      },
      "groups"_a, "handler"_a, "on_event"_a.none(), "stop"_a.none(), "name"_a, "max_deliveries"_a,
      "retry_delay"_a, "max_retry_delay"_a, "lease"_a, "dead_letter_stream"_a.none(), "spin"_a,
      "order_by"_a.none(), "Without `stop`, it only checks the arguments.");
}

void bind_dead_letters(nb::module_& module) {
  nb::class_<DeadLetters>(module, "DeadLetters",
                          "The entries that a group's workers have given up on. Each is named by "
                          "the ID that it had at first, which is its field 'dead.id'.")
      .def(
          "__init__",
          [](DeadLetters* self, const PyGroup& of, const std::optional<std::string>& stream) {
            new (self) DeadLetters(of.group, stream);
          },
          "group"_a, "stream"_a = nb::none())
      .def(
          "list",
          [](const DeadLetters& self, MaybeCount count) {
            return PyBatch(run(true, [&] { return self.list({.count = count.value_or(all)}); }), 1);
          },
          nb::kw_only(), "count"_a = nb::none(), "Oldest first.")
      .def(
          "retry",
          [](const DeadLetters& self, const std::optional<Letters>& ids) {
            return ids ? self.retry(ids->entry_ids(self)) : self.retry();
          },
          "ids"_a = nb::none(), WithoutGil(),
          "Hands these letters, or all, back to the group's workers, and returns how many.\n\n"
          "Give letters from `list`, or the IDs that their entries had: `letter['dead.id']`, not "
          "`letter.id`. Any that this group does not have are passed over.")
      .def(
          "drop",
          [](const DeadLetters& self, const std::optional<Letters>& ids) {
            return ids ? self.drop(ids->entry_ids(self)) : self.drop();
          },
          "ids"_a = nb::none(), WithoutGil(),
          "Removes these letters, or all, and returns how many.\n\n"
          "Give letters from `list`, or the IDs that their entries had: `letter['dead.id']`, not "
          "`letter.id`. Any that this group does not have are passed over.");
}

std::optional<PyEntry> reply_of(const std::optional<Response>& response) {
  if (!response) return std::nullopt;
  return entry_of(std::make_shared<const Response>(*response));
}

struct PyCompletion {
  std::uint64_t request = 0;
  std::optional<PyEntry> response;
};

void bind_requests(nb::module_& module) {
  bind_record<PyCompletion>(module, "Completion", "How one request of a Requester has ended.")
      .def_ro("request", &PyCompletion::request, "As `Requester.send` returned it.")
      .def_ro("response", &PyCompletion::response, nb::rv_policy::copy, "None if it timed out.");
  module.def("_request", [](const PyStream& of, const Content& content, Duration timeout) {
    return reply_of(run(true, [&] { return of.stream.request(content.message(), {timeout}); }));
  });

  nb::class_<PyRequester> type(module, "RequesterBase");
  add_closing(type);
  type.def("__init__",
           [](PyRequester* self, const PyStream& of) {
             new (self) PyRequester(run([&] { return of.stream.requester(); }));
           })
      .def(
          "send",
          [](PyRequester& self, const Content& content, Duration timeout) {
            const auto requester = self.use();
            const Call call;
            return requester->send(content.message(), timeout);
          },
          "message"_a, nb::kw_only(), "timeout"_a = RequestOptions().timeout,
          "Adds a request without waiting, and returns its number.")
      .def(
          "receive",
          [](PyRequester& self, Duration block) -> std::optional<PyCompletion> {
            const auto requester = self.use();
            const WaitOptions options{block, self.stop(block)};
            const auto ended = run([&] { return requester->receive(options); });
            if (!ended) return std::nullopt;
            return PyCompletion{ended->request, reply_of(ended->response)};
          },
          nb::kw_only(), "block"_a = 0.0,
          "The next request to end. Waits up to `block` seconds, unless none is in flight.")
      .def_prop_ro("in_flight", [](PyRequester& self) { return self.use()->in_flight(); });
}

}  // namespace

void bind_jobs(nb::module_& module) {
  bind_worker_records(module);
  bind_worker(module);
  bind_dead_letters(module);
  bind_requests(module);
}

}  // namespace shmq::python
