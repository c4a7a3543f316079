/* The questions that the rules for disks share. */
#pragma once

#include "src/analysis/findings/case.h"

/* Returns: the time that the guest's requests to @disk lost to one cause. */
typedef guint64 (*KpDiskCost) (const KpCase *vm, const KpDiskUse *disk);

/* Finds the disk to which a cause has cost most, and at least @percent of the recording. That disk
 * is explained from then on. Returns: (nullable) */
const KpDiskUse *kp_case_blame_disk (KpCase *self, KpDiskCost measure, guint percent,
                                     guint64 *cost_ns);

const KpDiskTime *kp_case_get_disk_time (const KpCase *self, const KpDiskUse *disk);

/* What the host did beyond what the guest asked for; nothing unless both were measured. */
KpLoad kp_disk_get_extra (const KpDiskUse *disk, KpDiskOp op);

/* Returns: how many of the guest's writes had data, as opposed to a flush or zeros. */
guint64 kp_disk_count_data_writes (const KpDiskUse *disk);

/* Returns: the time of the guest's requests of that kind, less the host's for their own bytes. */
guint64 kp_disk_get_overhead_ns (const KpDiskUse *disk, KpDiskOp op);

/* Whether its cache mode makes QEMU flush after every write. */
gboolean kp_disk_writes_through (const KpDiskUse *disk);

/* Returns: @time_ns, times @part over @whole if that is less than 1. */
guint64 kp_scale_down (guint64 time_ns, guint64 part, guint64 whole);

/* Returns: @time_ns for each of @count, or for one if there are none. */
KpFigure kp_figure_each (guint64 time_ns, guint64 count);

/* These return the CPU time of @work, in all of QEMU's threads for disks; and its stacks. */
guint64 kp_case_sum_work (const KpCase *self, KpWork work);
KpMatch kp_case_match_work (const KpCase *self, KpWork work);

/* Returns: @work_ns, or more if requests queued up behind it, up to @disk's time for @ops. */
guint64 kp_case_weigh_work (const KpCase *self, const KpDiskUse *disk, guint ops, guint64 work_ns);

/* Whether @total, an I/O stack, is of one of @disk's @ops. */
gboolean kp_stack_total_is_request (const KpStackTotal *total, const KpDiskUse *disk, guint ops);

/* Returns: the I/O stacks of @disk's @ops that have all of the KP_EVENT_* @flags. */
KpMatch kp_case_match_io (const KpCase *self, const KpDiskUse *disk, guint ops, guint flags);

/* Returns: the waits of the guest's tasks for its disks, if nearly all must be for @disk. */
KpMatch kp_case_match_disk_waits (const KpCase *self, const KpDiskUse *disk);

/* Returns: the stacks that hold @cost_ns of @disk's @ops. I/O stacks have only the host's time, so
 * what requests lose inside QEMU shows in the guest's waits alone. */
KpMatch kp_case_match_requests (const KpCase *self, const KpDiskUse *disk, guint ops,
                                guint64 cost_ns);
