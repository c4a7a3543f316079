/* Finds out what can be measured, by trying it. Nothing is changed, saved or downloaded. */
#pragma once

#include "host/doctor/checks.h"
#include "host/qemu/vm.h"

void kp_doctor_check_host (KpChecks *checks);

/* Records @vm for a moment, into memory. */
void kp_doctor_check_vm (KpChecks *checks, KpVm *vm);

/* Those of the host's kernel and, if @vm (nullable) is given, of QEMU and its main libraries. */
void kp_doctor_check_debug_files (KpChecks *checks, const KpVm *vm);
