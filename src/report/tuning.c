/* The head of a diff: the settings that differ, and each disk's figures under both. */
#include "src/analysis/tuning.h"

#include <math.h>

#include "src/report/layout.h"
#include "src/report/sections.h"

#define NAME_WIDTH 28

static const char *
or_unset (const char *value)
{
  return value != NULL ? value : "(not set)";
}

static void
append_settings (const KpDiff *diff, GString *out)
{
  g_autoptr (GArray) settings = kp_tuning_compare_settings (diff);

  if (settings->len == 0 &&
      !kp_profile_is_imported (kp_selection_get_profile (diff->after.selection)))
    g_string_append (out, "Settings: none that kvmprof knows of differs.\n\n");
  if (settings->len == 0)
    return;
  g_string_append (out, "Settings that differ\n");
  for (guint i = 0; i < settings->len; i++) {
    const KpSettingChange *change = &g_array_index (settings, KpSettingChange, i);

    kp_layout_paragraph (out, "  %s: %s -> %s", change->name, or_unset (change->before),
                         or_unset (change->after));
  }
  g_string_append_c (out, '\n');
}

/* The noise is the standard error, as a share of the figure. */
static void
append_figure (KpUnit unit, double value, double error, GString *out)
{
  g_autofree char *noise =
      isfinite (error / value)
          ? g_strdup_printf ("+-%u%%", (guint) ceil (MIN (100 * error / value, 999)))
          : NULL;

  g_string_append_printf (out, " %13s %-7s",
                          isnan (value) ? "-" : kp_text_format_metric (unit, value).text,
                          noise != NULL ? noise
                          : value > 0   ? "+-?"
                                        : "");
}

static void
append_disk (const KpDiskTuning *tuning, GString *out)
{
  static const char *const titles[KP_N_TUNED] = { "Requests", "Throughput", "Latency",
                                                  "Host CPU for each request" };
  static const char *const sides[] = { ", in the guest", ", in QEMU", ", on the host", "" };
  g_autofree char *title = g_strconcat ("Disk ", tuning->disk, sides[tuning->side], NULL);

  kp_layout_cell (out, title, NAME_WIDTH);
  g_string_append_printf (out, " %13s %-7s %13s %s\n", "before", "noise", "after", "noise");
  for (KpTuned tuned = 0; tuned < KP_N_TUNED; tuned++) {
    const KpChange *change = &tuning->changes[tuned];

    g_string_append_printf (out, "  %-*s", NAME_WIDTH - 2, titles[tuned]);
    append_figure (change->metric->unit, change->before, change->before_error, out);
    append_figure (change->metric->unit, change->after, change->after_error, out);
    kp_layout_end_line (out);
  }
  kp_layout_paragraph (out, "%s", tuning->verdict);
  g_string_append_c (out, '\n');
}

void
kp_text_tuning (const KpDiff *diff, GString *out)
{
  g_autoptr (GPtrArray) tunings = kp_tuning_compare_disks (diff);

  append_settings (diff, out);
  for (guint i = 0; i < tunings->len; i++)
    append_disk (tunings->pdata[i], out);
}

static void
add_figure (JsonBuilder *json, const char *key, double value)
{
  kp_json_add_measure (json, key, isfinite (value), kp_figure_round (value));
}

static void
add_disk (JsonBuilder *json, const KpDiskTuning *tuning)
{
  static const char *const keys[KP_N_TUNED] = { "requests_per_s", "bytes_per_s", "latency_ns",
                                                "cpu_ns_per_request" };
  static const char *const sides[] = { [KP_BETTER_BEFORE] = "before", [KP_BETTER_AFTER] = "after" };

  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "disk", tuning->disk);
  kp_json_add_text (json, "timed_by",
                    (const char *[]){ "guest", "qemu", "host", NULL }[tuning->side]);
  for (KpTuned tuned = 0; tuned < KP_N_TUNED; tuned++) {
    const KpChange *change = &tuning->changes[tuned];

    kp_json_begin_object (json, keys[tuned]);
    add_figure (json, "before", change->before);
    add_figure (json, "before_noise", isnan (change->before) ? NAN : change->before_error);
    add_figure (json, "after", change->after);
    add_figure (json, "after_noise", isnan (change->after) ? NAN : change->after_error);
    json_builder_end_object (json);
  }
  kp_json_add_text (json, "better", sides[tuning->better]);
  kp_json_add_text (json, "verdict", tuning->verdict);
  json_builder_end_object (json);
}

void
kp_json_add_tuning (JsonBuilder *json, const KpDiff *diff)
{
  g_autoptr (GArray) settings = kp_tuning_compare_settings (diff);
  g_autoptr (GPtrArray) tunings = kp_tuning_compare_disks (diff);

  kp_json_begin_array (json, "settings");
  for (guint i = 0; i < settings->len; i++) {
    const KpSettingChange *change = &g_array_index (settings, KpSettingChange, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "name", change->name);
    kp_json_add_text (json, "before", change->before);
    kp_json_add_text (json, "after", change->after);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);

  kp_json_begin_array (json, "tuning");
  for (guint i = 0; i < tunings->len; i++)
    add_disk (json, tunings->pdata[i]);
  json_builder_end_array (json);
}
