/* Real guests keep all their stacks for as long as they run, and hostile ones stay bounded. */
#include "src/base/time.h"
#include "src/profile/format.h"
#include "src/record/allowance.h"

#define RATE_HZ 99
#define DEPTH 45
#define N_USER_FRAMES 25
#define BUILD_ID "0123456789abcdef0123456789abcdef01234567"

typedef struct {
  guint n_processes;  /* 0: each sample has a new one. */
  guint n_functions;  /* For each of the last few depths. */
  guint n_new_frames; /* How many of the innermost frames are at a place never seen before. */
  guint arguments_size;
} Load;

typedef struct {
  guint n_samples;
  guint n_folded;
  guint n_frames; /* That each run had, all together. */
} Outcome;

/* The outer calls are mostly the same, and the inner ones fan out. */
static void
invent_stack (const Load *load, GRand *rand, GStringChunk *texts, guint sample, KpFrame *frames)
{
  const guint pid = 100 + (load->n_processes > 0 ? sample % load->n_processes : sample);
  g_autofree char *arguments = g_strdup_printf ("%0*u", (int) load->arguments_size, pid);

  frames[0] = kp_frame_marker (KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL, NULL);
  frames[1] = kp_frame_marker (KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL, "postgres");
  frames[1].offset = pid;
  frames[1].process =
      (KpProcessTexts){ "/usr/lib/postgresql/15/bin/postgres",
                        g_string_chunk_insert (texts, arguments),
                        "/system.slice/system-postgresql.slice/postgresql.service" };
  for (guint i = 2; i < DEPTH; i++) {
    const guint n_choices = i < DEPTH - 10 ? 2 : load->n_functions;
    const guint function = i * load->n_functions + g_rand_int (rand) % n_choices;
    g_autofree char *name = g_strdup_printf ("ExecInterpExprStep%u", function);

    frames[i] = (KpFrame){
      KP_FRAME_CODE, i < N_USER_FRAMES + 2 ? KP_LAYER_GUEST_USER : KP_LAYER_GUEST_KERNEL,
      g_string_chunk_insert (texts, name), .mapping = { frames[1].process.program, BUILD_ID },
      .offset = i < DEPTH - load->n_new_frames ? function : g_rand_int (rand)
    };
  }
}

/* Like a recording, it starts a table for each run. */
static Outcome
record (const Load *load, guint n_runs)
{
  KpAllowance *allowance = kp_allowance_new ();
  g_autoptr (GRand) rand = g_rand_new_with_seed (1);
  Outcome outcome = { 0 };

  for (guint run = 0; run < n_runs; run++) {
    g_autoptr (KpStackTable) table = kp_stack_table_new ();

    for (guint i = 0; i < RATE_HZ * KP_FORMAT_RUN_NS / KP_NS_PER_S; i++) {
      g_autoptr (GStringChunk) texts = g_string_chunk_new (4096);
      KpFrame frames[DEPTH];
      gboolean is_folded;

      invent_stack (load, rand, texts, outcome.n_samples++, frames);
      kp_allowance_add_stack (allowance, table, frames, DEPTH, &is_folded);
      outcome.n_folded += is_folded;
    }
    outcome.n_frames += kp_stack_table_count_frames (table);
    kp_allowance_renew (allowance, KP_FORMAT_RUN_NS);
  }
  kp_allowance_free (allowance);
  return outcome;
}

/* What a guest starts with would hide a small deficit for a while; -m slow goes on for hours. */
static void
test_real_load_is_never_folded (gconstpointer load)
{
  g_assert_cmpuint (record (load, g_test_slow () ? 180 : 6).n_folded, ==, 0);
}

/* A frame of these costs over 100 bytes. */
static void
test_hostile_load_is_bounded (gconstpointer load)
{
  const Outcome outcome = record (load, 2);

  g_assert_cmpuint (outcome.n_folded, >, outcome.n_samples * 7 / 10);
  g_assert_cmpuint (outcome.n_frames, <, ((4 << 20) + 1024 * outcome.n_samples) / 100);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_data_func ("/allowance/database", &(Load){ 16, 1000, 1, 40 },
                        test_real_load_is_never_folded);
  g_test_add_data_func ("/allowance/brief-processes", &(Load){ 0, 500, 1, 1024 },
                        test_real_load_is_never_folded);
  g_test_add_data_func ("/allowance/endless-places", &(Load){ 1, 2, DEPTH, 1 },
                        test_hostile_load_is_bounded);
  g_test_add_data_func ("/allowance/endless-arguments", &(Load){ 0, 2, 0, 16000 },
                        test_hostile_load_is_bounded);
  return g_test_run ();
}
