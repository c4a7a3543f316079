/* How a distribution installs debug files. */
#pragma once

#include <glib.h>

typedef struct _KpPackages KpPackages;

/* @root: the system whose distribution it is; "" for this one. */
KpPackages *kp_packages_new (const char *root);
void kp_packages_free (KpPackages *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpPackages, kp_packages_free)

/* Both return (transfer full) (nullable): a shell command, which no argument can make harmful. */
char *kp_packages_advise_for_program (const KpPackages *self, const char *path,
                                      const char *build_id);
char *kp_packages_advise_for_kernel (const KpPackages *self, const char *release);

/* Returns: (transfer none) (nullable): the command that installs its usual x86-64 kernel. */
const char *kp_packages_advise_for_stock_kernel (const KpPackages *self);

/* Returns: (transfer none): a sentence on where those packages come from. */
const char *kp_packages_get_hint (const KpPackages *self);
