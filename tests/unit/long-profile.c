#include "tests/unit/long-profile.h"

#include <math.h>

#include "src/base/hash.h"
#include "src/base/time.h"
#include "src/profile/facts.h"
#include "src/profile/writer.h"

#define FREQUENCY_HZ 99
#define DEPTH 16
#define N_REASONS 6
#define PLACES_PER_REASON 4
#define WAITS_PER_STATE 4
#define REQUESTS_PER_WORKER 30

typedef struct {
  const LongProfile *shape;
  KpWriter *writer;
  GRand *random;
  guint64 start_ns; /* Of this chunk. */
} Recording;

static guint
draw (const Recording *self, guint from, guint to)
{
  return g_rand_int_range (self->random, (gint32) from, (gint32) to);
}

/* Stacks share their roots, and part ever more towards their leaves. */
static KpStackId
add_stack (const Recording *self, KpLayer layer, guint number)
{
  char names[DEPTH][16];
  KpFrame frames[DEPTH];

  for (guint i = 0; i < DEPTH; i++) {
    const guint64 call = kp_hash_u64 ((guint64) i << 32 | number >> (DEPTH - 1 - i)) % 20000;

    g_snprintf (names[i], sizeof names[i], "function_%u", (guint) call / 4);
    frames[i] = (KpFrame){
      .layer = layer, .name = names[i], .offset = call, .function_offset = call & ~3U
    };
  }
  return kp_writer_add_stack (self->writer, frames, DEPTH);
}

static void
add_time (const Recording *self, const KpThread *thread, const char *state, guint64 time_ns)
{
  kp_writer_add_tally (self->writer, thread, &(KpTallyKey){ KP_TALLY_BUDGET, state },
                       &(KpHistogram){ .sum = time_ns });
}

/* Returns: how long it was asleep. */
static guint64
add_sleep (const Recording *self, const KpThread *thread, gboolean is_idle)
{
  guint64 all_ns = 0;

  for (guint i = 0; i < WAITS_PER_STATE; i++) {
    const KpEvent wait = { self->start_ns + i * (KP_NS_PER_S / WAITS_PER_STATE),
                           KP_NS_PER_S / WAITS_PER_STATE,
                           draw (self, 1, 5 * KP_NS_PER_MS),
                           draw (self, 1, 9),
                           add_stack (self, KP_LAYER_HOST_KERNEL, draw (self, 0, 20)),
                           .kind = KP_EVENT_WAIT,
                           .flags = is_idle ? KP_EVENT_IDLE : 0 };

    kp_writer_add_event (self->writer, thread, &wait);
    all_ns += wait.weight_ns;
  }
  add_time (self, thread, is_idle ? KP_BUDGET_IDLE : KP_BUDGET_BLOCKED, all_ns);
  return all_ns;
}

/* Returns: their time. */
static guint64
add_exits (const Recording *self, const KpThread *vcpu, guint code)
{
  static const char *const reasons[N_REASONS] = { "MSR", "NPF", "HLT", "INTR", "IOIO", "PAUSE" };
  KpHistogram all = { 0 };

  for (guint i = 0; i < PLACES_PER_REASON; i++) {
    const guint place = i * 10 + draw (self, 0, 10);
    const KpFrame frame = { .layer = KP_LAYER_GUEST_KERNEL,
                            .name = reasons[code],
                            .offset = place };
    const guint64 count = draw (self, 1, 400), each_ns = draw (self, 500, 5000);

    kp_writer_add_tally (self->writer, vcpu,
                         &(KpTallyKey){ KP_TALLY_EXIT_MSR, reasons[code], place,
                                        .stack = kp_writer_add_stack (self->writer, &frame, 1) },
                         &(KpHistogram){ count, count * each_ns });
    all.count += count;
    all.sum += count * each_ns;
    all.buckets[kp_histogram_bucket (each_ns)] += count;
  }
  kp_writer_add_tally (self->writer, vcpu, &(KpTallyKey){ KP_TALLY_EXIT, reasons[code], code },
                       &all);
  return all.sum;
}

static void
add_vcpu (const Recording *self, guint number)
{
  g_autofree char *name = g_strdup_printf ("CPU %u/KVM", number);
  const KpThread vcpu = { 1 + number, 1000 + number, KP_ROLE_VCPU, name };
  const guint64 queued_ns = draw (self, 1, 20 * KP_NS_PER_MS);
  guint64 asleep_ns = add_sleep (self, &vcpu, FALSE), kvm_ns = 0;

  asleep_ns += add_sleep (self, &vcpu, TRUE);
  for (guint code = 0; code < N_REASONS; code++)
    kvm_ns += add_exits (self, &vcpu, code);
  add_time (self, &vcpu, KP_BUDGET_WALL, KP_NS_PER_S);
  add_time (self, &vcpu, KP_BUDGET_KVM, kvm_ns);
  add_time (self, &vcpu, KP_BUDGET_RUN_QUEUE, queued_ns);
  add_time (self, &vcpu, KP_BUDGET_GUEST, KP_NS_PER_S - asleep_ns - kvm_ns - queued_ns);
  for (guint i = 0; i < FREQUENCY_HZ; i++) {
    const guint64 period_ns = KP_NS_PER_S / FREQUENCY_HZ;
    const guint stack = (guint) pow (self->shape->n_stacks, g_rand_double (self->random));
    const KpEvent tick = {
      self->start_ns + i * period_ns + draw (self, 0, 50000), 0, period_ns, 1,
      add_stack (self, stack % 3 == 0 ? KP_LAYER_GUEST_KERNEL : KP_LAYER_GUEST_USER, stack)
    };

    kp_writer_add_event (self->writer, &vcpu, &tick);
  }
}

static void
add_worker (const Recording *self, guint number, KpHistogram *latency)
{
  const KpThread worker = { 1000 + number, 2000 + number % 30000, KP_ROLE_WORKER, "worker" };
  guint64 asleep_ns = add_sleep (self, &worker, FALSE);

  asleep_ns += add_sleep (self, &worker, TRUE);
  add_time (self, &worker, KP_BUDGET_WALL, KP_NS_PER_S);
  add_time (self, &worker, KP_BUDGET_RUNNING, KP_NS_PER_S - asleep_ns);
  for (guint i = 0; i < REQUESTS_PER_WORKER; i++) {
    const guint64 time_ns = draw (self, 100 * KP_NS_PER_US, 2 * KP_NS_PER_MS);
    const KpEvent request = { self->start_ns + i * (KP_NS_PER_S / REQUESTS_PER_WORKER),
                              time_ns,
                              time_ns,
                              1,
                              add_stack (self, KP_LAYER_HOST_USER, draw (self, 0, 50)),
                              .kind = KP_EVENT_IO,
                              .request = { (guint64) draw (self, 0, 1 << 20) << 12, 0,
                                           KP_DISK_WRITE } };

    kp_writer_add_event (self->writer, &worker, &request);
    kp_histogram_add (latency, time_ns);
  }
}

gboolean
long_profile_write (const LongProfile *shape, KpSink sink, GError **error)
{
  static const char *const facts[][2] = {
    { KP_FACT_NAME, "long" },   { KP_FACT_SUMS, "fitted" },
    { KP_FACT_WAITS, "timed" }, { KP_FACT_EXITS, "counted" },
    { KP_FACT_IO, "timed" },    { "disk.0.name", "vda" },
    { "disk.0.timed", "yes" },  { KP_FACT_FREQUENCY, G_STRINGIFY (FREQUENCY_HZ) },
  };
  g_autoptr (KpWriter) writer = kp_writer_new (sink);
  g_autoptr (GRand) random = g_rand_new_with_seed (1);
  Recording self = { shape, writer, random };

  for (gsize i = 0; i < G_N_ELEMENTS (facts); i++)
    kp_writer_set_fact (writer, facts[i][0], "%s", facts[i][1]);
  for (guint second = 0; second < shape->seconds; second++) {
    KpHistogram latency = { 0 };

    for (guint i = 0; i < shape->n_vcpus; i++)
      add_vcpu (&self, i);
    for (guint i = 0; i < shape->n_workers; i++)
      add_worker (&self, second * shape->n_workers + i, &latency);
    kp_writer_add_tally (writer, NULL, &(KpTallyKey){ KP_TALLY_DISK_TIME, "vda", KP_DISK_WRITE },
                         &latency);
    kp_writer_add_tally (writer, NULL, &(KpTallyKey){ KP_TALLY_DISK_SIZE, "vda", KP_DISK_WRITE },
                         &(KpHistogram){ latency.count, latency.count << 12 });
    kp_writer_add_tally (writer, NULL, &(KpTallyKey){ KP_TALLY_RIVAL, "cc1", 5000 + second },
                         &(KpHistogram){ 1, KP_NS_PER_MS });
    self.start_ns += KP_NS_PER_S;
    if (!kp_writer_flush (writer, self.start_ns, error))
      return FALSE;
  }
  return kp_writer_finish (writer, self.start_ns, error);
}
