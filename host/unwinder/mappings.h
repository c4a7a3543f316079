/* Root's list of the code that one process has mapped, with a hold on each file. A change to it is
 * first prepared, which may block and so may be done on another thread, and then applied. */
#pragma once

#include "host/unwinder/binary.h"

typedef struct _KpMappings KpMappings;
typedef struct _KpMappingChange KpMappingChange;

typedef enum {
  KP_MAPPING_ADD,
  KP_MAPPING_LOAD, /* Adds all that /proc shows. */
  KP_MAPPING_CLEAR,
} KpMappingChangeKind;

KpMappings *kp_mappings_new (pid_t pid);
void kp_mappings_free (KpMappings *self);

/* @region: only to add one; its path is as the kernel gives it. The result may outlive @mappings.
 */
KpMappingChange *kp_mapping_change_new (KpMappings *mappings, KpMappingChangeKind kind,
                                        const KpRegion *region);
KpMappingChange *kp_mapping_change_ref (KpMappingChange *self);
void kp_mapping_change_unref (KpMappingChange *self);

/* One at a time, for one process. */
void kp_mapping_change_prepare (KpMappingChange *self);

void kp_mappings_apply (KpMappings *self, KpMappingChange *change);

/* Returns: (transfer none) (nullable): why every load so far has failed. */
const GError *kp_mappings_get_error (const KpMappings *self);

/* Whether every binary is. */
gboolean kp_mappings_are_trusted (const KpMappings *self);

/* Returns: (transfer none) (nullable) */
KpBinary *kp_mappings_find_binary (const KpMappings *self, guint64 number);

/* Appends the body of KP_UNWINDER_MAPPINGS. */
void kp_mappings_encode (const KpMappings *self, GByteArray *out);
