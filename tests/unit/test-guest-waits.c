/* A guest's waits and counters, from the reader's answers to the findings. */
#include "src/analysis/findings/findings.h"
#include "src/analysis/guest-counters.h"
#include "src/analysis/guest-waits.h"
#include "src/profile/wait-links.h"
#include "src/report/layout.h"
#include "src/report/report.h"
#include "tests/unit/script.h"

#define N_SEEDS 30
#define N_SECONDS 6
#define MAX_FRAMES 12

typedef struct {
  KpFrame frames[MAX_FRAMES];
  guint n_frames;
} Stack;

/* @names: a process, and then its functions; the kernel's come after a "|". */
static Stack
make_stack (const char *names)
{
  g_auto (GStrv) words = g_strsplit (names, " ", -1);
  Stack stack = { { kp_frame_marker (KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL, NULL),
                    kp_frame_marker (KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL,
                                     g_intern_string (words[0])) },
                  2 };
  KpLayer layer = KP_LAYER_GUEST_USER;

  for (char **word = words + 1; *word != NULL; word++)
    if (g_str_equal (*word, "|"))
      layer = KP_LAYER_GUEST_KERNEL;
    else
      stack.frames[stack.n_frames++] = (KpFrame){ .layer = layer, g_intern_string (*word) };
  return stack;
}

static void
test_kinds_of_wait (void)
{
  static const struct {
    const char *stack;
    guint flags;
    KpWaitKind kind;
    const char *place;
  } cases[] = {
    { "db WaitLatch epoll_wait | do_epoll_wait", 0, KP_WAIT_WORK },
    { "db ProcSleep WaitLatch | do_epoll_wait", 0, KP_WAIT_LOCK, "ProcSleep" },
    { "db ProcSleepless | do_epoll_wait", 0, KP_WAIT_WORK },
    { "db ProcSleep WaitLatch | do_epoll_wait", KP_TASK_RUNNABLE, KP_WAIT_CPU },
    { "db XLogFlush LWLockAcquireOrWait | futex_wait", 0, KP_WAIT_DISK },
    { "a pthread_cond_wait | futex_wait", 0, KP_WAIT_WORK },
    { "a pthread_mutex_lock@GLIBC_2.2.5 | futex_wait", 0, KP_WAIT_LOCK },
    { "a pthread_mutex_lock | do_swap_page io_schedule", KP_TASK_IN_IO, KP_WAIT_MEMORY },
    { "a apr_proc_mutex_lock pthread_mutex_lock | futex_wait", 0, KP_WAIT_WORK },
    { "a | path_openat down_write rwsem_down_write_slowpath", KP_TASK_UNINTERRUPTIBLE, KP_WAIT_LOCK,
      "path_openat" },
    { "a | mutex_lock_io", KP_TASK_UNINTERRUPTIBLE | KP_TASK_IN_IO, KP_WAIT_DISK },
    { "a | kernel_clone wait_for_completion_state", KP_TASK_UNINTERRUPTIBLE, KP_WAIT_WORK },
    { "a | rpc_wait_bit_killable", KP_TASK_UNINTERRUPTIBLE, KP_WAIT_OTHER },
    { "a down | pipe_read", 0, KP_WAIT_WORK },
    { "a main", KP_TASK_RUNNABLE | KP_TASK_THROTTLED, KP_WAIT_QUOTA },
    { "a", 0, KP_WAIT_OTHER },
    { "a", KP_EVENT_IDLE, KP_WAIT_WORK },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    const Stack stack = make_stack (cases[i].stack);
    const KpTaskWait wait = kp_task_wait_explain (stack.frames, stack.n_frames, cases[i].flags);

    g_test_message ("%s", cases[i].stack);
    g_assert_cmpstr (kp_wait_kind_id (wait.kind), ==, kp_wait_kind_id (cases[i].kind));
    if (cases[i].place != NULL)
      g_assert_cmpstr (wait.place, ==, cases[i].place);
  }
}

static void
answer (Script *script, guint64 time_ns, const KpGuestCountersRow *counters)
{
  FEED (script, KP_INPUT_COUNTERS, KP_SUBJECT_GUEST_COUNTERS, KP_GUEST_COUNTERS_ANSWER, time_ns,
        KP_ROW (*counters));
  FEED (script, KP_INPUT_COUNTERS, KP_SUBJECT_GUEST_WAITS, KP_GUEST_WAITS_ANSWER, time_ns,
        KP_ROW ((KpCountRow){ 8 }));
}

/* @names: (nullable) */
static void
add_wait (Script *script, KpGuestWaitRow row, const char *names)
{
  const Stack stack = names != NULL ? make_stack (names) : (Stack){ 0 };

  FEED (script, KP_INPUT_COUNTERS, KP_SUBJECT_GUEST_WAITS, KP_GUEST_WAITS_WAIT, KP_ROW (row),
        stack.frames, stack.n_frames);
}

static guint64
sum_waits (const Script *script, KpWaitKind kind)
{
  g_autoptr (GArray) waits = kp_guest_waits_measure (script->selection, TRUE);

  return kp_guest_waits_sum (waits).time_ns[kind];
}

/* Answers come on time, or pile up and come together. */
static void
test_late_answers_break_no_sum (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++) {
    g_autoptr (GRand) rand = g_rand_new_with_seed (seed);
    g_auto (Script) script = script_new ();
    g_auto (KpGuestCounters) counters = { 0 };
    guint64 n_faults = 0;
    guint n_answered = 0;

    for (guint second = 0; second <= N_SECONDS; second++) {
      FEED (&script, KP_INPUT_MARK, .time_ns = T0 + second * S);
      if (second % N_SECONDS != 0 && g_rand_boolean (rand))
        continue;
      for (; n_answered <= second; n_answered++) {
        KpGuestCountersRow row = { 1 << KP_COUNTER_FREE | 1 << KP_COUNTER_MAJOR_FAULTS |
                                       1 << KP_COUNTER_OOM_KILLS,
                                   { [KP_COUNTER_FREE] = 100 } };

        row.values[KP_COUNTER_MAJOR_FAULTS] = g_rand_int_range (rand, 0, 1000);
        n_faults += n_answered > 0 ? row.values[KP_COUNTER_MAJOR_FAULTS] : 0;
        answer (&script, T0 + second * S + MS, &row);
        add_wait (&script, (KpGuestWaitRow){ 7, .tasks = 5 * KP_WHOLE_TASK / 2, 20 },
                  n_answered == 0 ? "db ProcSleep | schedule" : NULL);
      }
    }
    FEED (&script, KP_INPUT_END);

    counters = kp_guest_counters_measure (script_select (&script, 0, 0));
    g_assert_cmpuint (counters.covered_ns, ==, N_SECONDS * S);
    g_assert_cmpuint (kp_guest_counters_get (&counters, KP_COUNTER_MAJOR_FAULTS), ==, n_faults);
    g_assert_cmpuint (kp_guest_counters_get (&counters, KP_COUNTER_FREE), ==,
                      100 * KP_GUEST_PAGE_SIZE);
    g_assert_true (kp_guest_counters_have (&counters, KP_COUNTER_OOM_KILLS));
    g_assert_false (kp_guest_counters_have (&counters, KP_COUNTER_STEAL));
    g_assert_cmpuint (sum_waits (&script, KP_WAIT_LOCK), ==, 5 * S * N_SECONDS / 2);
    kp_guest_counters_clear (&counters);
    counters = kp_guest_counters_measure (
        script_select (&script, 1500 * MS, 1500 * MS + g_rand_int_range (rand, 1, S)));
    g_assert_cmpuint (kp_guest_counters_get (&counters, KP_COUNTER_FREE), ==,
                      100 * KP_GUEST_PAGE_SIZE);
    script_select (&script, 1500 * MS, 2500 * MS);
    g_assert_cmpuint (sum_waits (&script, KP_WAIT_LOCK), ==, 5 * S / 2);
  }
}

static void
test_hostile_figures_are_bounded (void)
{
  g_auto (Script) script = script_new ();
  g_autoptr (KpFindings) findings = NULL;
  KpGuestCountersRow row;
  KpGuestWaitRow wait;

  memset (&row, 0xff, sizeof row);
  memset (&wait, 0xff, sizeof wait);
  wait.flags = 0;
  for (guint second = 0; second <= N_SECONDS; second++) {
    FEED (&script, KP_INPUT_MARK, .time_ns = T0 + second * S);
    answer (&script, T0 + second * S, &row);
    for (guint form = KP_GUEST_COUNTERS_CGROUP; form <= KP_GUEST_COUNTERS_TASK; form++)
      FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_GUEST_COUNTERS, form, .texts = { "/\033" },
            KP_ROW (row));
    for (wait.site = 0; wait.site < 100; wait.site++)
      add_wait (&script, wait, NULL);
  }
  FEED (&script, KP_INPUT_END);
  findings = kp_findings_new (script_select (&script, 0, 0));
  g_assert_cmpuint (sum_waits (&script, KP_WAIT_OTHER), ==, (N_SECONDS * S) << 18);
  for (guint i = 0; i < findings->list->len; i++)
    g_assert_cmpuint (((const KpFinding *) findings->list->pdata[i])->cost_ns, <=, N_SECONDS * S);
}

typedef struct {
  const char *name;
  const char *finding; /* (nullable) */
  struct {
    KpGuestWaitRow row;
    const char *stack;
  } waits[3];
  guint64 gains[KP_N_GUEST_COUNTERS];
} Scene;

#define TASKS(n) .tasks = (guint64) ((n) *KP_WHOLE_TASK)
#define STUCK (KP_TASK_UNINTERRUPTIBLE | KP_TASK_STUCK)

static const Scene scenes[] = {
  { "one-lock",
    "guest-lock-contention",
    { { { 1, .lock = 5, TASKS (1) }, "a | fcntl_setlk" },
      { { 2, .lock = 5, TASKS (1) }, "b | fcntl_setlk" } } },
  { "two-locks",
    NULL,
    { { { 1, .lock = 5, TASKS (1) }, "a | fcntl_setlk" },
      { { 1, .lock = 7, TASKS (1) }, "a | fcntl_setlk" } } },
  { "kernel-lock",
    "guest-lock-contention",
    { { { 1, KP_TASK_UNINTERRUPTIBLE, TASKS (3) }, "a | path_openat down_write" } } },
  { "few-of-many",
    NULL,
    { { { 1, TASKS (2) }, "db ProcSleep | schedule" },
      { { 2, KP_TASK_IN_IO, TASKS (30) }, "db | io_schedule" } } },
  { "idle-driver", NULL, { { { 1, STUCK | KP_TASK_OF_KERNEL, TASKS (1) }, "driver | schedule" } } },
  { "stuck-journal",
    "guest-stuck",
    { { { 1, STUCK | KP_TASK_OF_KERNEL | KP_TASK_IN_IO, TASKS (1) }, "jbd2 | io_schedule" } } },
  { "queue", "guest-cpu-starved", { { { 1, KP_TASK_RUNNABLE, TASKS (2) }, "a main | schedule" } } },
  { "queue-by-choice",
    NULL,
    { { { 1, KP_TASK_RUNNABLE | KP_TASK_LOWEST_PRIORITY, TASKS (2) }, "a main | schedule" } } },
  { "streaming", NULL,
    .gains = { [KP_COUNTER_MEMORY_SOME] = S / 4, [KP_COUNTER_RECLAIMED] = 90000 } },
  { "thrashing", "guest-swapping",
    .gains = { [KP_COUNTER_MEMORY_SOME] = S / 4,
               [KP_COUNTER_RECLAIMED] = 90000,
               [KP_COUNTER_REFAULTED] = 80000 } },
  { "zswap", "guest-swapping",
    .gains = { [KP_COUNTER_MEMORY_SOME] = S / 4,
               [KP_COUNTER_RECLAIMED] = 90000,
               [KP_COUNTER_MAJOR_FAULTS] = 80000 } },
  { "swapping-without-pressure",
    "guest-swapping",
    { { { 1, KP_TASK_UNINTERRUPTIBLE | KP_TASK_IN_IO, TASKS (1) },
        "a | do_swap_page io_schedule" } },
    .gains = { [KP_COUNTER_SWAPPED_IN] = 500 } },
  { "unread-cgroup",
    "guest-cpu-throttled",
    { { { 1, KP_TASK_RUNNABLE | KP_TASK_THROTTLED, TASKS (4) }, "a main | schedule" } } },
};

static const KpSelection *
play (const Scene *scene, Script *script)
{
  KpGuestCountersRow counters = { G_MAXUINT64 };

  memcpy (counters.values, scene->gains, sizeof scene->gains);
  counters.values[KP_COUNTER_CPUS] = 2;
  for (guint second = 0; second <= N_SECONDS; second++) {
    FEED (script, KP_INPUT_MARK, .time_ns = T0 + second * S);
    answer (script, T0 + second * S, &counters);
    for (gsize i = 0; i < G_N_ELEMENTS (scene->waits) && scene->waits[i].stack != NULL; i++)
      add_wait (script, scene->waits[i].row, scene->waits[i].stack);
  }
  FEED (script, KP_INPUT_END);
  return script_select (script, 0, 0);
}

static void
test_summary_of_many_faults_fits_a_screen (void)
{
  static const Scene scene = {
    .waits = { { { 1, STUCK, TASKS (9) }, "a | path_openat down_write" },
               { { 2, KP_TASK_RUNNABLE | KP_TASK_THROTTLED, TASKS (4) }, "b main | schedule" },
               { { 3, KP_TASK_RUNNABLE, TASKS (4) }, "c main | schedule" } },
    .gains = { [KP_COUNTER_MEMORY_SOME] = S, [KP_COUNTER_SWAPPED_IN] = 500 }
  };
  g_auto (Script) script = script_new ();
  g_autoptr (GString) summary = g_string_new (NULL);
  g_autoptr (KpFindings) findings = NULL;
  const KpSelection *all;

  /* Their notes take the room that the later findings would have had. */
  for (char id[] = "a"; id[0] <= 'j'; id[0]++) {
    g_autofree char *words =
        g_strdup_printf ("It was not measured: %0*d", 2 * KP_SCREEN_COLUMNS - 9, 0);

    FEED (&script, KP_INPUT_GAP, .texts = { id, words, "Measure it" });
  }
  all = play (&scene, &script);
  findings = kp_findings_new (all);
  kp_report_summary (all, KP_EVENT_CPU, summary);
  g_test_message ("%s", summary->str);
  g_assert_cmpuint (kp_layout_count_lines (summary), <, KP_SCREEN_ROWS);
  g_assert_nonnull (strstr (summary->str, "\nThe report also has "));
  for (guint i = 0; i < findings->list->len; i++)
    g_assert_nonnull (strstr (summary->str, ((KpFinding *) findings->list->pdata[i])->id));
}

static void
test_scene (gconstpointer data)
{
  const Scene *scene = data;
  g_auto (Script) script = script_new ();
  g_autoptr (KpFindings) findings = kp_findings_new (play (scene, &script));

  g_assert_cmpuint (findings->list->len, ==, scene->finding != NULL);
  if (scene->finding != NULL)
    g_assert_true (g_str_has_prefix (kp_findings_find (findings, scene->finding)->remedy,
                                     "For the guest's owner: "));
}

static void
add_event (KpProfile *profile, Stack stack, const char *host_function, KpEvent event)
{
  if (host_function != NULL) {
    stack.frames[stack.n_frames++] = kp_frame_marker (KP_FRAME_LINK, KP_LAYER_GUEST_KERNEL, NULL);
    stack.frames[stack.n_frames++] = (KpFrame){ .layer = KP_LAYER_HOST_USER, host_function };
  }
  event.stack = kp_stack_table_add (kp_profile_get_stacks (profile), stack.frames, stack.n_frames);
  kp_profile_add_event (profile, &event);
}

/* A second time changes nothing, as when top saves what it has loaded. */
static void
test_links_take_no_more_than_either_side (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++) {
    g_autoptr (GRand) rand = g_rand_new_with_seed (seed);
    g_autoptr (KpProfile) profile = kp_profile_new ();
    const GArray *events = kp_profile_get_events (profile);
    const Stack stack = make_stack ("dd write | io_schedule");
    guint64 sums[KP_N_EVENT_KINDS] = { 0 }, waited_ns = 0, linked_ns = 0;

    for (guint i = 0; i < 20; i++) {
      const KpEvent event = { .weight_ns = g_rand_int_range (rand, 1, S),
                              3,
                              .kind = g_rand_boolean (rand) ? KP_EVENT_IO : KP_EVENT_GUEST_WAIT };

      add_event (profile, stack,
                 event.kind != KP_EVENT_IO ? NULL
                 : i % 3                   ? "pwrite"
                                           : "fdatasync",
                 event);
      sums[event.kind] += event.weight_ns;
    }
    add_event (profile, make_stack ("cp write | io_schedule"), "pread",
               (KpEvent){ .weight_ns = S, .kind = KP_EVENT_IO });
    kp_profile_link_guest_waits (profile);
    kp_profile_link_guest_waits (profile);

    for (const KpEvent *event = (KpEvent *) events->data;
         event < (KpEvent *) events->data + events->len; event++) {
      if (event->kind != KP_EVENT_GUEST_WAIT)
        continue;
      waited_ns += event->weight_ns;
      if (kp_stack_table_get_depth (kp_profile_get_stacks (profile), event->stack) > stack.n_frames)
        linked_ns += event->weight_ns;
    }
    g_assert_cmpuint (waited_ns, ==, sums[KP_EVENT_GUEST_WAIT]);
    g_assert_cmpfloat_with_epsilon ((double) linked_ns, (double) MIN (waited_ns, sums[KP_EVENT_IO]),
                                    100);
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/guest-waits/kinds", test_kinds_of_wait);
  g_test_add_func ("/guest-waits/late-answers", test_late_answers_break_no_sum);
  g_test_add_func ("/guest-waits/hostile-figures", test_hostile_figures_are_bounded);
  g_test_add_func ("/guest-waits/summary", test_summary_of_many_faults_fits_a_screen);
  g_test_add_func ("/guest-waits/links", test_links_take_no_more_than_either_side);
  for (gsize i = 0; i < G_N_ELEMENTS (scenes); i++) {
    g_autofree char *path = g_strconcat ("/guest-waits/scenes/", scenes[i].name, NULL);

    g_test_add_data_func (path, &scenes[i], test_scene);
  }
  return g_test_run ();
}
