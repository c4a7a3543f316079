/* The files of code that a guest's processes map. Each is opened once for all of them, and again
 * once it has been written to. */
#pragma once

#include "kvm/reader/linux/view.h"
#include "kvm/reader/program/walk.h"

typedef struct _KpFiles KpFiles;

/* @view must outlive it. */
KpFiles *kp_files_new (KpKernelView *view);
void kp_files_free (KpFiles *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpFiles, kp_files_free)

/* Call it between samples. It ends the life of whatever the next two have returned. */
void kp_files_trim (KpFiles *self);

/* Each returns what a mapping of the file is, with an offset of 0. */
KpMapped kp_files_open (KpFiles *self, const KpGuestFile *file);
KpMapped kp_files_open_vdso (KpFiles *self, guint64 image_gva);
