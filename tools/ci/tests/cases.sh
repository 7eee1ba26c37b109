# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# For the tests of the project's own tooling. They run at the top of the tree, and are traced.

# shellcheck source=tools/ci/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/../tap.sh"

set_up()
{
	set -x
}
