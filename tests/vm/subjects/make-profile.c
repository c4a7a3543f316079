/* Writes a profile that no guest at hand would give, to stdout.
 *
 *   make-profile hostile    every name tries to break out of its format
 *   make-profile builds     nameless code in each layer, of a build whose ID is that layer's digit
 *   make-profile processes  a database's few processes, and hundreds of brief ones
 *   make-profile program PATH BUILD-ID [OFFSET,START,NAME]...
 *                           a sample at each place of a guest's program; ID and NAME may be empty
 *   make-profile burst      as from a perf.data: a program's steady page faults, and one burst
 *   make-profile large      a million samples of 50,000 distinct stacks */
#include <stdio.h>

#include "src/profile/facts.h"
#include "tests/unit/profile-file.h"

#define N_SAMPLES 1000000
#define N_STACKS 50000
#define N_FUNCTIONS 8000
#define N_THREADS 32
#define MIN_DEPTH 10
#define MAX_DEPTH 60
#define SECONDS 320

static void
add_tick (ProfileFile *file, const KpThread *thread, guint64 time_ns, const KpFrame *frames,
          guint depth)
{
  kp_writer_add_event (file->writer, thread,
                       &(KpEvent){ .time_ns = time_ns,
                                   .weight_ns = TICK_NS,
                                   .count = 1,
                                   .stack = kp_writer_add_stack (file->writer, frames, depth) });
}

static guint64
write_hostile (ProfileFile *file)
{
  static const char *const names[] = {
    "</script><script>window.pwned=1</script>",
    "<img src=x onerror=window.pwned=1>",
    "\"'`\\",
    "semi;colon 7",
    "new\nline\r",
    "\033[2J\033]0;title\a",
    "\xff\xc0\x80latin\xe9",
    "@DATA@ %s%n",
    "__proto__",
    "\xe2\x80\xae\xe2\x80\xa8",
    "[stack cut: constructor]",
  };

  kp_writer_set_fact (file->writer, KP_FACT_NAME, "%s", names[0]);
  for (guint i = 0; i < G_N_ELEMENTS (names); i++) {
    const KpFrame frames[] = {
      kp_frame_marker (KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL, NULL),
      kp_frame_marker (KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL, names[i]),
      { KP_FRAME_CODE, KP_LAYER_GUEST_KERNEL, names[i], .mapping = { names[i] }, 1 },
      { KP_FRAME_CODE, KP_LAYER_GUEST_USER, NULL, .mapping = { names[i] }, 1 },
    };

    kp_writer_set_gap (file->writer, &(KpGap){ names[i], names[i], names[i] });
    add_tick (file, &(KpThread){ i + 1, i + 1, KP_ROLE_VCPU, names[i] }, i * TICK_NS, frames,
              G_N_ELEMENTS (frames));
  }
  return KP_NS_PER_S;
}

static guint64
write_builds (ProfileFile *file)
{
  for (KpLayer layer = 0; layer < KP_N_LAYERS; layer++) {
    g_autofree char *build_id = g_strnfill (16, (char) ('1' + layer));
    const char *path = kp_layer_is_kernel (layer) ? KP_KERNEL_PATH : "/no/program";

    add_tick (file, &(KpThread){ 1, 1, KP_ROLE_VCPU, "CPU 0/KVM" }, 0,
              &(KpFrame){ KP_FRAME_CODE, layer, NULL, .mapping = { path, build_id }, 1 }, 1);
  }
  return KP_NS_PER_S;
}

static guint64
write_processes (ProfileFile *file)
{
  static const KpThread vcpu = { 1, 1, KP_ROLE_VCPU, "CPU 0/KVM" };
  const guint n_seconds = 10;

  for (guint i = 0; i < 100 * n_seconds; i += 20) {
    const guint64 time_ns = i * TICK_NS;
    const ProfileProcess database = { "postgres",
                                      10 + i / 20 % 4,
                                      { "/usr/bin/postgres", NULL, "/db.slice" } };

    if (i > 0 && i % 100 == 0)
      g_assert_true (kp_writer_flush (file->writer, time_ns, NULL));
    if (i % 100 == 0)
      profile_file_add_budget (file, &vcpu, KP_BUDGET_GUEST, KP_NS_PER_S);
    profile_file_add_process_ticks (file, &vcpu, time_ns, &database, "_start_[u];main_[u];sort_[u]",
                                    5);
    profile_file_add_process_ticks (file, &vcpu, time_ns, &database,
                                    "_start_[u];main_[u];write_[u];vfs_write_[g]", 2);
    profile_file_add_process_ticks (file, &vcpu, time_ns,
                                    &(ProfileProcess){ "gzip", 20, { "/bin/gzip" } },
                                    "_start_[u];main_[u];deflate_[u]", 1);
    profile_file_add_process_ticks (file, &vcpu, time_ns, &(ProfileProcess){ "swapper/0" },
                                    "do_idle_[g]", 1);
    for (guint j = 0; j < 11; j++) {
      g_autofree char *job = g_strdup_printf ("job-%u", i + j);
      const ProfileProcess brief = { j < 6 ? "sh" : job, 100 + i + j, { "/bin/dash" } };

      profile_file_add_process_ticks (file, &vcpu, time_ns, &brief,
                                      "_start_[u];fork_[u];copy_process_[g]", 1);
    }
  }
  return n_seconds * KP_NS_PER_S;
}

static guint64
write_burst (ProfileFile *file)
{
  const KpFrame code = { KP_FRAME_CODE, KP_LAYER_HOST_USER, "fill", .mapping = { "/bin/sort" }, 1 };
  const guint n_samples = 400;

  kp_writer_set_fact (file->writer, KP_FACT_EVENT, "page-faults");
  kp_writer_set_fact (file->writer, KP_FACT_WEIGHT, "page-faults");
  for (guint i = 0; i < n_samples; i++)
    kp_writer_add_event (file->writer, &(KpThread){ 1, 1, KP_ROLE_OTHER, "sort" },
                         &(KpEvent){ .time_ns = i * TICK_NS,
                                     .weight_ns = i == 5 ? 1000000 : 10,
                                     .count = 1,
                                     .stack = kp_writer_add_stack (file->writer, &code, 1) });
  return n_samples * TICK_NS;
}

static guint64
write_program (ProfileFile *file, const char *path, const char *build_id, char **places)
{
  for (; *places != NULL; places++) {
    g_auto (GStrv) fields = g_strsplit (*places, ",", 3);

    g_assert_cmpuint (g_strv_length (fields), ==, 3);
    add_tick (file, &(KpThread){ 1, 1, KP_ROLE_VCPU, "CPU 0/KVM" }, 0,
              &(KpFrame){ KP_FRAME_CODE, KP_LAYER_GUEST_USER, fields[2],
                          .mapping = { path, build_id }, g_ascii_strtoull (fields[0], NULL, 0),
                          g_ascii_strtoull (fields[1], NULL, 0) },
              1);
  }
  return KP_NS_PER_S;
}

/* Each stack leaves an earlier one within its last dozen frames, as real ones do. */
static void
invent_stacks (GRand *random, guint16 (*stacks)[MAX_DEPTH], guint *depths)
{
  for (int i = 0; i < N_STACKS; i++) {
    const int model = i > 0 ? g_rand_int_range (random, 0, i) : 0;
    const int n_shared =
        i > 0 ? MAX ((int) depths[model] - g_rand_int_range (random, 1, 12), 1) : 0;
    const int depth = n_shared + g_rand_int_range (random, 1, 16);

    depths[i] = CLAMP (depth, MIN_DEPTH, MAX_DEPTH);
    for (int j = 0; j < (int) depths[i]; j++)
      stacks[i][j] = j < n_shared ? stacks[model][j] : g_rand_int_range (random, 0, N_FUNCTIONS);
  }
}

static guint64
write_large (ProfileFile *file)
{
  static guint16 stacks[N_STACKS][MAX_DEPTH];
  static guint depths[N_STACKS];
  static char names[N_FUNCTIONS][32];
  g_autoptr (GRand) random = g_rand_new_with_seed (1);

  for (guint i = 0; i < N_FUNCTIONS; i++)
    g_snprintf (names[i], sizeof names[i], "function_%x", g_rand_int (random));
  invent_stacks (random, stacks, depths);
  for (guint i = 0; i < N_SAMPLES; i++) {
    const guint stack = i < N_STACKS ? i : (guint) g_rand_int_range (random, 0, N_STACKS);
    const guint thread = stack % N_THREADS + 1;
    const guint64 time_ns = i * (SECONDS * KP_NS_PER_S / N_SAMPLES);
    KpFrame frames[MAX_DEPTH];

    for (guint j = 0; j < depths[stack]; j++)
      frames[j] =
          (KpFrame){ KP_FRAME_CODE, j < MIN_DEPTH ? KP_LAYER_HOST_USER : KP_LAYER_HOST_KERNEL,
                     names[stacks[stack][j]], .mapping = { "module" }, stacks[stack][j] + 1 };
    if (i > 0 && i % (N_SAMPLES / SECONDS) == 0)
      g_assert_true (kp_writer_flush (file->writer, time_ns, NULL));
    add_tick (file, &(KpThread){ thread, thread, KP_ROLE_WORKER, "worker" }, time_ns, frames,
              depths[stack]);
  }
  return SECONDS * KP_NS_PER_S;
}

int
main (int argc, char **argv)
{
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (GBytes) bytes = NULL;
  guint64 duration_ns;

  g_assert_cmpint (argc, >=, 2);
  duration_ns = argc >= 4 ? write_program (&file, argv[2], argv[3], argv + 4)
                : g_str_equal (argv[1], "processes") ? write_processes (&file)
                : g_str_equal (argv[1], "burst")     ? write_burst (&file)
                : g_str_equal (argv[1], "large")     ? write_large (&file)
                : g_str_equal (argv[1], "builds")    ? write_builds (&file)
                                                     : write_hostile (&file);
  g_assert_true (kp_writer_finish (file.writer, duration_ns, NULL));
  bytes = profile_file_get_bytes (&file);
  return fwrite (g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes), 1, stdout) != 1;
}
