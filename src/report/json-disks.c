/* The JSON report's members for disk I/O. */
#include "src/analysis/disks.h"
#include "src/report/json.h"

static void
add_host_side (JsonBuilder *json, const KpDiskTraffic *traffic)
{
  kp_json_begin_object (json, "host");
  kp_json_add_latency_members (json, &traffic->latency);
  kp_json_add_number (json, "bytes", traffic->size.sum);
  kp_json_add_buckets (json, "sizes", "from_bytes", &traffic->size);
  json_builder_end_object (json);
}

static void
add_qemu_side (JsonBuilder *json, const KpDiskTraffic *traffic)
{
  kp_json_begin_object (json, "qemu");
  kp_json_add_number (json, "count", traffic->qemu_count);
  kp_json_add_number (json, "time_ns", traffic->qemu_ns);
  kp_json_add_number (json, "bytes", traffic->qemu_bytes);
  json_builder_end_object (json);
}

static void
add_disk (JsonBuilder *json, const KpProfile *profile, const KpDiskUse *disk)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "name", disk->name);
  kp_json_add_text (json, "image", kp_disk_get_fact (profile, disk->number, "image"));
  for (guint op = 0; op < KP_N_DISK_OPS; op++) {
    kp_json_begin_object (json, kp_disk_op_name (op));
    if (disk->has_host_side)
      add_host_side (json, &disk->ops[op]);
    else
      kp_json_add_null (json, "host");
    if (disk->has_qemu_side)
      add_qemu_side (json, &disk->ops[op]);
    else
      kp_json_add_null (json, "qemu");
    json_builder_end_object (json);
  }
  json_builder_end_object (json);
}

void
kp_json_add_disks (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) disks = kp_disks_measure (selection);

  kp_json_begin_array (json, "disks");
  for (guint i = 0; i < disks->len; i++)
    add_disk (json, kp_selection_get_profile (selection), &g_array_index (disks, KpDiskUse, i));
  json_builder_end_array (json);
}

void
kp_json_add_submitters (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) submitters = kp_submitters_measure (selection);

  if (submitters == NULL) {
    kp_json_add_null (json, "submitters");
    return;
  }
  kp_json_begin_array (json, "submitters");
  for (guint i = 0; i < submitters->len; i++) {
    const KpSubmitter *submitter = &g_array_index (submitters, KpSubmitter, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "process", submitter->process);
    kp_json_add_number (json, "count", submitter->count);
    kp_json_add_number (json, "time_ns", submitter->time_ns);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}
