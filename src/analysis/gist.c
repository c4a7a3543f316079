#include "src/analysis/gist.h"

#include <string.h>

#include "src/base/compare.h"
#include "src/base/hash.h"

#define N_PROGRAM_FRAMES 2
#define FNV_PRIME G_GUINT64_CONSTANT (0x100000001b3)

typedef struct {
  const KpFunction *path[KP_STACK_MAX_DEPTH];
  gboolean is_telling[KP_STACK_MAX_DEPTH];
  guint depth;
} Gist;

static gboolean
is_in_c_library (const KpFunction *function)
{
  static const char *const prefixes[] = { "libc.so", "libc-", "libpthread", "ld-musl", "libaio" };

  for (gsize i = 0; function->module != NULL && i < G_N_ELEMENTS (prefixes); i++)
    if (g_str_has_prefix (function->module, prefixes[i]))
      return TRUE;
  return FALSE;
}

/* Returns: whether a name now tells which system call was made, if one was. */
static gboolean
choose_in_program (Gist *self, guint first, guint end)
{
  guint library_start = end, n_chosen = 0;

  /* Every vCPU enters KVM in the same way. */
  for (guint i = first; i < end && end < self->depth; i++)
    if (kp_function_is (self->path[i], KP_LAYER_HOST_USER, "kvm_vcpu_ioctl"))
      return TRUE;
  while (library_start > first && is_in_c_library (self->path[library_start - 1]))
    library_start--;
  for (guint i = library_start; i > first && n_chosen < N_PROGRAM_FRAMES; i--) {
    if (!kp_frame_is_nameless (self->path[i - 1]->frame) && !is_in_c_library (self->path[i - 1])) {
      self->is_telling[i - 1] = TRUE;
      n_chosen++;
    }
  }
  if (library_start == first || library_start == end)
    library_start = end - 1;
  self->is_telling[library_start] = TRUE;
  self->is_telling[end - 1] |= end == self->depth;
  return !kp_frame_is_nameless (self->path[library_start]->frame) &&
         !g_str_equal (self->path[library_start]->name, "syscall");
}

gboolean
kp_function_is_commonplace (const KpFunction *function, KpEventKind view)
{
  static const char *const entries[] = { "_start",
                                         "__libc_start_main",
                                         "__libc_start_main_impl",
                                         "__libc_start_call_main",
                                         "clone",
                                         "clone3",
                                         "start_thread",
                                         "ret_from_fork",
                                         "ret_from_fork_asm",
                                         "kthread",
                                         "entry_SYSCALL_64_after_hwframe",
                                         "do_syscall_64",
                                         "x64_sys_call",
                                         NULL };

  /* Every wait ends in the scheduler, and so does that of a task which waits for its request. */
  return g_strv_contains (entries, function->name) ||
         (!kp_event_kind_is_tick (view) && kp_layer_is_kernel (function->frame->layer) &&
          (strstr (function->name, "schedule") != NULL ||
           g_str_has_prefix (function->name, "finish_task_switch") ||
           g_str_equal (function->name, "context_switch")));
}

static void
choose_in_kernel (Gist *self, guint first, guint end, KpEventKind view, gboolean is_call_told)
{
  const gboolean is_last = end == self->depth;

  while (!kp_event_kind_is_tick (view) && end > first + 1 &&
         kp_function_is_commonplace (self->path[end - 1], view))
    end--;
  for (guint i = first; i < end && !is_call_told; i++)
    is_call_told = self->is_telling[i] = g_str_has_prefix (self->path[i]->name, "__x64_sys_");
  self->is_telling[end - 1] = TRUE;
  if (is_last && end > first + 1)
    self->is_telling[end - 2] = TRUE;
}

static void
find_gist (Gist *self, const KpFunctions *functions, KpStackId stack, KpEventKind view)
{
  gboolean is_call_told = FALSE;

  self->depth = kp_functions_unfold (functions, stack, self->path);
  memset (self->is_telling, 0, self->depth * sizeof *self->is_telling);
  for (guint first = 0, end; first < self->depth; first = end) {
    const KpFrame *frame = self->path[first]->frame;

    end = first + 1;
    if (frame->kind != KP_FRAME_CODE) {
      self->is_telling[first] = frame->kind != KP_FRAME_COROUTINE &&
                                (frame->kind != KP_FRAME_GUEST || end == self->depth);
      is_call_told = FALSE;
      continue;
    }
    while (end < self->depth && self->path[end]->frame->kind == KP_FRAME_CODE &&
           self->path[end]->frame->layer == frame->layer)
      end++;
    if (kp_layer_is_kernel (frame->layer))
      choose_in_kernel (self, first, end, view, is_call_told);
    else
      is_call_told = choose_in_program (self, first, end);
  }
}

char *
kp_gist_describe (const KpFunctions *functions, KpStackId stack, KpEventKind view,
                  gboolean is_whole)
{
  GString *text = g_string_new (NULL);
  gboolean has_skipped = FALSE;
  Gist gist;

  find_gist (&gist, functions, stack, view);
  for (guint i = 0; i < gist.depth; i++) {
    if (is_whole || gist.is_telling[i]) {
      g_string_append (text, has_skipped ? " ... " : " > ");
      g_string_append (text, gist.path[i]->label);
      has_skipped = FALSE;
    } else {
      has_skipped |= gist.path[i]->frame->kind == KP_FRAME_CODE;
    }
  }
  return g_string_free (text, FALSE);
}

typedef struct {
  guint64 fingerprint; /* Of the telling frames. */
  const KpThread *thread;
} Key;

static gboolean
is_same_key (gconstpointer left, gconstpointer right)
{
  const Key *a = left, *b = right;

  return a->fingerprint == b->fingerprint &&
         (kp_thread_is_namesake (a->thread, b->thread) ||
          (a->thread->role == KP_ROLE_VCPU && b->thread->role == KP_ROLE_VCPU));
}

static guint64
take_fingerprint (const KpFunctions *functions, const KpStackTotal *total, KpEventKind view)
{
  guint64 fingerprint = total->thread->role == KP_ROLE_VCPU ? 0 : g_str_hash (total->thread->name);
  Gist gist;

  find_gist (&gist, functions, total->stack, view);
  for (guint i = 0; i < gist.depth; i++)
    if (gist.is_telling[i])
      fingerprint = (fingerprint + gist.path[i]->index + 1) * FNV_PRIME;
  return fingerprint;
}

static int
compare_shares (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpGistShare *) left)->weight_ns,
                             ((const KpGistShare *) right)->weight_ns);
}

GArray *
kp_gists_measure (const KpSelection *selection, KpEventKind view, const GPtrArray *totals)
{
  g_autoptr (GHashTable) rows = g_hash_table_new_full (kp_hash_u64_key, is_same_key, g_free, NULL);
  GArray *shares = g_array_new (FALSE, FALSE, sizeof (KpGistShare));

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    const Key key = { take_fingerprint (kp_selection_get_functions (selection), total, view),
                      total->thread };
    KpGistShare *share;
    gpointer row;

    if (!g_hash_table_lookup_extended (rows, &key, NULL, &row)) {
      row = GUINT_TO_POINTER (shares->len);
      g_hash_table_insert (rows, g_memdup2 (&key, sizeof key), row);
      g_array_append_vals (shares, &(KpGistShare){ total }, 1);
    }
    share = &g_array_index (shares, KpGistShare, GPOINTER_TO_UINT (row));
    share->weight_ns += total->weight_ns;
    share->has_several_threads |= total->thread != share->heaviest->thread;
  }
  g_array_sort (shares, compare_shares);
  return shares;
}
