#include "kvm/reader/program/sites.h"
