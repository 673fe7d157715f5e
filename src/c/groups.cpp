#include "c/binding.hpp"

using namespace shmq;
using namespace shmq::c;

namespace {

Job& job_of(shmq_job* job) { return required(reinterpret_cast<Job*>(job)); }

WorkerOptions worker_options_of(const shmq_worker_options& given, void* context) {
  WorkerOptions known;
  if (given.name != nullptr) known.name = given.name;
  if (given.max_deliveries != 0) {
    known.max_deliveries =
        static_cast<std::uint32_t>(std::min<std::uint64_t>(given.max_deliveries, UINT32_MAX));
  }
  known.retry_delay = duration_of(given.retry_delay_ns, known.retry_delay);
  known.max_retry_delay = duration_of(given.max_retry_delay_ns, known.max_retry_delay);
  known.lease = duration_of(given.lease_ns, known.lease);
  if (given.dead_letter_stream != nullptr) known.dead_letter_stream = given.dead_letter_stream;
  if (given.order_by != nullptr) known.order_by = given.order_by;
  if (given.on_event != nullptr) {
    known.on_event = [report = given.on_event, context](const WorkerEvent& event) {
      const shmq_event shown{static_cast<int>(event.kind),
                             event.deliveries,
                             {event.id.ms, event.id.seq},
                             bytes_of(event.error),
                             event.count};
      report(context, &shown);
    };
  }
  return known;
}

}  // namespace

void shmq_group_free(shmq_group* group) { delete group; }
shmq_status shmq_group_lag(const shmq_group* group, uint64_t* lag) {
  return guard([&] { required(lag) = required(group).lag(); });
}
shmq_status shmq_group_pending_count(const shmq_group* group, uint64_t* count) {
  return guard([&] { required(count) = required(group).pending_summary().count; });
}

shmq_status shmq_consumer_open(const shmq_group* group, const char* name,
                               shmq_consumer** consumer) {
  return create(consumer, [&] { return required(group).consumer(name_of(name)); });
}
void shmq_consumer_free(shmq_consumer* consumer) { delete consumer; }

shmq_status shmq_consumer_read(shmq_consumer* consumer, const shmq_read_options* options,
                               shmq_batch* batch) {
  return read_with(options, 64, batch, [&](const ReadOptions& with, shmq_batch& out) {
    out.entries = required(consumer).read(with);
  });
}

shmq_status shmq_consumer_read_pending(shmq_consumer* consumer, shmq_id after, size_t count,
                                       shmq_batch* batch) {
  return guard([&] {
    shmq_batch& out = emptied(batch);
    out.entries = required(consumer).read_pending(id_of(after), count);
  });
}

shmq_status shmq_consumer_claim_idle(shmq_consumer* consumer, int64_t min_idle_ns, size_t count,
                                     shmq_batch* batch) {
  return guard([&] {
    shmq_batch& out = emptied(batch);
    const auto min_idle = std::chrono::floor<std::chrono::milliseconds>(Duration(min_idle_ns));
    out.entries = required(consumer).claim_idle(min_idle, count).entries;
  });
}

shmq_status shmq_consumer_ack(shmq_consumer* consumer, shmq_id id, size_t* count) {
  return guard([&] { put_optional(count, required(consumer).ack(id_of(id))); });
}

shmq_status shmq_consumer_ack_batch(shmq_consumer* consumer, const shmq_batch* batch,
                                    size_t* count) {
  return guard([&] { put_optional(count, required(consumer).ack(required(batch).entries)); });
}

shmq_status shmq_worker_run(shmq_group* const* groups, size_t group_count, shmq_handler handler,
                            void* context, const shmq_worker_options* options) {
  return guard([&] {
    const shmq_worker_options given = options_of(options);
    std::vector<Group> served;
    served.reserve(group_count);
    for (const shmq_group* group : std::span(&required(groups), group_count))
      served.push_back(required(group));
    if (handler == nullptr) fail_null();
    const auto handle = [&](const Entry& entry, Job& job) {
      const char* const failure = handler(context, reinterpret_cast<const shmq_entry*>(&entry),
                                          reinterpret_cast<shmq_job*>(&job));
      if (given.stop != nullptr) given.stop->is_requested();  // A busy worker never waits.
      if (failure != nullptr) throw std::runtime_error(failure);
    };
    const SignalWatch watch(given.stop);
    Worker(std::move(served), handle, worker_options_of(given, context)).run(token_of(given.stop));
  });
}

void shmq_job_retry_after(shmq_job* job, int64_t delay_ns) {
  reinterpret_cast<Job*>(job)->retry_after(Duration(delay_ns));
}
shmq_status shmq_job_reject(shmq_job* job, const char* reason) {
  return guard([&] { job_of(job).reject(name_of(reason)); });
}
shmq_status shmq_job_extend_lease(shmq_job* job, int* is_ours) {
  return guard([&] { put_optional(is_ours, job_of(job).extend_lease()); });
}
shmq_status shmq_job_reply(shmq_job* job, const shmq_message* message, int* is_sent) {
  return guard([&] {
    put_optional(is_sent, with_message(message, [&](const Message& reply) {
                   return job_of(job).reply(reply);
                 }));
  });
}
