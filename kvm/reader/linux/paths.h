/* Reads the paths of a guest's files and cgroups. */
#pragma once

#include "kvm/reader/linux/view.h"

#define KP_MAX_PATH_LENGTH 1024

/* Returns: (transfer full) (nullable): the path within the mount namespace in which @file was
 * opened; NULL if the file has gone or changed, or the path is too long. */
char *kp_path_read_file (const KpKernelView *view, const KpGuestFile *file);

/* Whether @file is in no folder, as a memfd or shared memory is. */
gboolean kp_path_is_made_up (const KpKernelView *view, const KpGuestFile *file);

/* Returns: (transfer full) (nullable): the path of the kernfs_node at @gva, if it still has @id. */
char *kp_path_read_cgroup (const KpKernelView *view, guint64 gva, guint64 id);
