/* The C interface: a stream and its group, a worker, a list and a channel. Usage:
 * shmq_mailer STORE */
#include <shmq/shmq.h>
#include <stdio.h>
#include <stdlib.h>

static void check(shmq_status status) {
  if (status == SHMQ_OK) return;
  fprintf(stderr, "%s\n", shmq_last_error());
  exit(1);
}

static void print(const char* label, shmq_bytes bytes) {
  printf("%s %.*s\n", label, (int)bytes.size, (const char*)bytes.data);
}

static void add_mail(const shmq_stream* mail, const char* to) {
  const shmq_field field = {shmq_text("to"), shmq_text(to)};
  check(shmq_stream_add(mail, &(shmq_message){.fields = &field, .field_count = 1}, NULL, NULL));
}

struct sender {
  shmq_store* store;
  shmq_list* sent;
  shmq_stop* stop;
  int server_is_up;
};

static const char* send_mail(void* context, const shmq_entry* entry, shmq_job* job) {
  struct sender* sender = context;
  shmq_bytes to;
  if (shmq_entry_find(entry, "to", &to) != SHMQ_OK || to.size == 0) {
    check(shmq_job_reject(job, "no address"));
    return NULL;
  }
  if (!sender->server_is_up) {
    sender->server_is_up = 1;
    return "the server is down"; /* The worker tries again. */
  }
  check(shmq_list_push(sender->sent, SHMQ_RIGHT, to, NULL));
  check(shmq_publish(sender->store, "mail.sent", to, NULL));
  shmq_stop_request(sender->stop);
  return NULL;
}

int main(int argc, char** argv) {
  const int64_t second = 1000000000;
  struct sender sender = {0};
  shmq_stream* mail;
  shmq_group *senders, *auditors;
  shmq_consumer* auditor;
  shmq_subscriber* subscriber;
  shmq_batch* batch;
  shmq_publication news;
  shmq_bytes bytes;

  check(shmq_store_open(argc > 1 ? argv[1] : "example", NULL, &sender.store));
  check(shmq_stream_open(sender.store, "mail", NULL, &mail));
  check(shmq_group_open(mail, "senders", NULL, &senders));
  check(shmq_group_open(mail, "auditors", NULL, &auditors));
  check(shmq_list_open(sender.store, "sent", NULL, &sender.sent));
  check(shmq_subscriber_open(sender.store, NULL, &subscriber));
  check(shmq_subscribe_pattern(subscriber, "mail.*"));
  check(shmq_stop_create(&sender.stop));
  check(shmq_batch_create(&batch));

  add_mail(mail, "");
  add_mail(mail, "ada");
  check(shmq_worker_run(
      &senders, 1, send_mail, &sender,
      SHMQ_OPTIONS(shmq_worker_options, .stop = sender.stop, .retry_delay_ns = 1000000)));

  check(shmq_consumer_open(auditors, "auditor-1", &auditor));
  check(shmq_consumer_read(auditor, SHMQ_OPTIONS(shmq_read_options, .block_ns = second), batch));
  for (size_t index = 0; index < shmq_batch_size(batch); ++index) {
    check(shmq_entry_find(shmq_batch_entry(batch, index), "to", &bytes));
    print("audited", bytes.size == 0 ? shmq_text("nobody") : bytes);
  }
  check(shmq_consumer_ack_batch(auditor, batch, NULL));

  check(shmq_list_pop(sender.sent, SHMQ_LEFT, NULL, batch));
  check(shmq_entry_payload(shmq_batch_entry(batch, 0), &bytes));
  print("sent to", bytes);

  check(shmq_subscriber_receive(subscriber, NULL, batch));
  check(shmq_batch_publication(batch, 0, &news));
  print("heard on", news.channel);

  shmq_batch_free(batch);
  shmq_stop_free(sender.stop);
  shmq_subscriber_free(subscriber);
  shmq_list_free(sender.sent);
  shmq_consumer_free(auditor);
  shmq_group_free(auditors);
  shmq_group_free(senders);
  shmq_stream_free(mail);
  shmq_store_free(sender.store);
  return 0;
}
