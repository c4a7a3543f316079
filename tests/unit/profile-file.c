#include "tests/unit/profile-file.h"

#include <string.h>

ProfileFile
profile_file_new (void)
{
  GByteArray *bytes = g_byte_array_new ();

  return (ProfileFile){ bytes, kp_writer_new (kp_sink_for_bytes (bytes)) };
}

void
profile_file_clear (ProfileFile *self)
{
  kp_writer_free (self->writer);
  g_clear_pointer (&self->bytes, g_byte_array_unref);
}

/* The frame borrows from @label, which is cut short. */
static KpFrame
parse_label (char *label)
{
  static const struct {
    const char *prefix;
    KpFrameKind kind;
    KpLayer layer;
  } markers[] = {
    { "[guest", KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL },
    { "[process: ", KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL },
    { "[exit: ", KP_FRAME_EXIT, KP_LAYER_GUEST_KERNEL },
    { "[inferred link", KP_FRAME_LINK, KP_LAYER_GUEST_KERNEL },
    { "[stack cut: ", KP_FRAME_CUT, KP_LAYER_HOST_USER },
  };
  static const char *const suffixes[] = { "_[u]", "_[g]", "_[k]" };

  for (gsize i = 0; i < G_N_ELEMENTS (markers); i++) {
    if (g_str_has_prefix (label, markers[i].prefix)) {
      label[strlen (label) - 1] = '\0';
      return kp_frame_marker (markers[i].kind, markers[i].layer,
                              label + strlen (markers[i].prefix));
    }
  }
  for (KpLayer layer = 0; layer < G_N_ELEMENTS (suffixes); layer++) {
    if (g_str_has_suffix (label, suffixes[layer])) {
      label[strlen (label) - strlen (suffixes[layer])] = '\0';
      return (KpFrame){ .layer = layer, .name = label };
    }
  }
  return (KpFrame){ .layer = KP_LAYER_HOST_USER, .name = label };
}

static KpStackId
add_stack_below (ProfileFile *self, const KpFrame *roots, guint n_roots, const char *folded)
{
  g_auto (GStrv) labels = g_strsplit (folded, ";", -1);
  const guint n_frames = n_roots + g_strv_length (labels);
  g_autofree KpFrame *frames = g_new (KpFrame, n_frames);

  for (guint i = 0; i < n_frames; i++)
    frames[i] = i < n_roots ? roots[i] : parse_label (labels[i - n_roots]);
  return kp_writer_add_stack (self->writer, frames, n_frames);
}

KpStackId
profile_file_add_stack (ProfileFile *self, const char *folded)
{
  return add_stack_below (self, NULL, 0, folded);
}

static void
add_ticks (ProfileFile *self, const KpThread *thread, guint64 time_ns, KpStackId stack, guint count)
{
  const KpEvent tick = { time_ns, .weight_ns = TICK_NS, .count = 1, .stack = stack };

  for (guint i = 0; i < count; i++)
    kp_writer_add_event (self->writer, thread, &tick);
}

void
profile_file_add_ticks (ProfileFile *self, const KpThread *thread, guint64 time_ns,
                        const char *folded, guint count)
{
  add_ticks (self, thread, time_ns, profile_file_add_stack (self, folded), count);
}

void
profile_file_add_process_ticks (ProfileFile *self, const KpThread *thread, guint64 time_ns,
                                const ProfileProcess *process, const char *folded, guint count)
{
  const KpFrame roots[] = {
    kp_frame_marker (KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL, NULL),
    { KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL, process->name, .process = process->texts,
      .offset = process->pid },
  };

  add_ticks (self, thread, time_ns, add_stack_below (self, roots, G_N_ELEMENTS (roots), folded),
             count);
}

GBytes *
profile_file_get_bytes (const ProfileFile *self)
{
  return g_bytes_new (self->bytes->data, self->bytes->len);
}

KpProfile *
profile_file_finish (ProfileFile *self, guint64 time_ns)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (GBytes) bytes = NULL;
  KpProfile *profile;

  g_assert_true (kp_writer_finish (self->writer, time_ns, NULL));
  bytes = profile_file_get_bytes (self);
  profile = kp_profile_load (bytes, &error);
  g_assert_no_error (error);
  return profile;
}

void
profile_file_add_budget (ProfileFile *self, const KpThread *thread, const char *part,
                         guint64 part_ns)
{
  const char *const parts[] = { KP_BUDGET_WALL, part, KP_BUDGET_IDLE };
  const guint64 times_ns[] = { KP_NS_PER_S, part_ns, KP_NS_PER_S - part_ns };

  for (gsize i = 0; i < G_N_ELEMENTS (parts); i++)
    kp_writer_add_tally (self->writer, thread, &(KpTallyKey){ KP_TALLY_BUDGET, parts[i] },
                         &(KpHistogram){ .sum = times_ns[i] });
}
