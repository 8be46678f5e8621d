#!/bin/sh
# Usage: run.sh DATA WORK. DATA holds traffic-signs and traffic-signs-rendered. Run it again to go on.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
data=$(cd "$1" && pwd)
mkdir -p "$2" && cd "$2"
export BOXVET_WORKSPACE=study

if [ ! -d study ]; then
    python "$here/prepare.py" "$data/traffic-signs" .
    mv real traffic-signs
    boxvet init traffic-signs
    cp "$here/boxvet.toml" study
    boxvet teacher
fi
for pool in withheld blurred loose-labels; do boxvet add $pool --pool $pool; done
boxvet add "$data/traffic-signs-rendered" --pool rendered --map '*=sign'
boxvet generate cut-and-paste --pool cut-and-paste --count 220

boxvet score
boxvet train
# More seeds for the baseline, the control and the two best mixes on validation.
boxvet train --pool cut-and-paste,withheld --ratios 2 --seeds 0,1,2
boxvet train --design savings --pool cut-and-paste --shares 0.2,0.5 --sizes 3 --seeds 0,1
boxvet train --design strategies --pool cut-and-paste --ratios 2 --seeds 0,1,2
boxvet report
