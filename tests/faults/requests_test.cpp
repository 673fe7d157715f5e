// A requester and a worker that replies, at every point. They use a store of their own, in which
// no file may be left of a dead requester.
#include "faults/job_stream.hpp"
#include "support/files.hpp"

namespace shmq::test {
namespace {

void open_side_store(Actor& actor) {
  actor.other_store = side_store(actor.store);
  actor.other_stream = jobs_in(*actor.other_store);
}

// Replies with each request's name, up to the one called `last`. Returns all their names.
std::string echo_up_to(const Store& store, const char* worker, std::string_view last) {
  const std::stop_source stop;
  std::string seen;
  const auto echo = [&](const Entry& entry, Job& job) {
    job.reply({{"name", entry["name"]}});
    seen += entry["name"];
    if (last.find(entry["name"]) != std::string_view::npos) stop.request_stop();
  };
  Worker(job_group(store), echo, {.name = worker}).run(stop.get_token());
  return seen;
}

// The names in the replies that have come.
std::string take_replies(Requester& requester) {
  std::string seen;
  while (const auto completion = requester.receive()) seen += completion->response.value()["name"];
  return seen;
}

// A survivor's own request gets its own reply. Returns what the worker has seen on the way.
std::string ask_and_serve(const Store& store) {
  Requester requester = jobs_in(store).requester();
  requester.send({{"name", "s"}}, 1h);
  std::string served = echo_up_to(store, "survivor", "s");
  require(take_replies(requester) == "s", "a survivor has got no reply, or another's");
  return served;
}

void require_no_requester_left(const Store& store) {
  require(store.channels().empty(), "a requester's channel is left");
  for (const std::string& file : files_in(store.path()))
    require(!file.ends_with(".inbox") && !file.ends_with(".journal"), file, " is left");
}

TEST(EveryPoint, Request) {
  const auto serve = [](World& w) {
    w.answer +=
        static_cast<std::uint64_t>(std::ranges::count(ask_and_serve(side_store(w.store)), 'v'));
  };
  std::optional<Requester> requester;
  try_every_point({
      .set_up = [](World& w) { job_group(side_store(w.store)); },
      .prepare =
          [&](Actor& a) {
            open_side_store(a);
            requester = a.other_stream->requester();
            requester->send({{"name", "u"}}, 1h);
            echo_up_to(*a.other_store, "first", "u");
          },
      .operation =
          [&](Actor& a) {
            requester->send({{"name", "v"}}, 1h);
            a.journal.answer = requester->receive().value().request;
          },
      .meanwhile = serve,
      .afterwards =
          [&](Actor& a) {
            a.other_stream->add({{"name", "z"}});
            a.journal.answer += 10 * static_cast<std::uint64_t>(std::ranges::count(
                                         echo_up_to(*a.other_store, "last", "z"), 'v'));
            require(take_replies(*requester) == "v", "the victim has not got its reply");
          },
      .holds =
          [&](World& w) {
            serve(w);
            require(
                w.victim_finished ? w.victim_journal().answer + 10 * w.answer == 11 : w.answer <= 1,
                "the request is lost or repeated");
            require_no_requester_left(side_store(w.store));
          },
  });
}

// Whichever worker finishes the request, and however many reply, the requester gets one reply.
TEST(EveryPoint, Reply) {
  std::optional<Requester> requester;
  try_every_point({
      .set_up =
          [&](World& w) {
            const Store store = side_store(w.store);
            job_group(store);
            requester = jobs_in(store).requester();
            requester->send({{"name", "a"}}, 1h);
          },
      .prepare = open_side_store,
      .operation = [](Actor& a) { echo_up_to(*a.other_store, "victim", "ay"); },
      .meanwhile =
          [](World& w) {
            const Store store = side_store(w.store);
            ask_and_serve(store);
            add_job(store, "other", "y");
          },
      .holds =
          [&](World& w) {
            const Store store = side_store(w.store);
            ask_and_serve(store);
            require(take_replies(*requester) == "a" && requester->in_flight() == 0,
                    "the reply is lost or repeated");
            requester.reset();
            require_no_requester_left(store);
          },
  });
}

}  // namespace
}  // namespace shmq::test
