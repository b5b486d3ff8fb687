#!/usr/bin/env bash
# Submit a Slurm job that runs the afterburner once a production's pixel jobs have ended.
#
# usage: submit_lae_afterburner.sh SURVEY PROGRAM [JOBID | pixjobs-*.csv]... [-- AFTERBURNER_OPTION...]
#
# The production is $SPECPROD. Slurm's own variables choose the rest: SBATCH_ACCOUNT, SBATCH_QOS,
# SBATCH_CONSTRAINT and SBATCH_TIMELIMIT. LAE_NODES and LAE_RANKS_PER_NODE set the size.
set -euo pipefail

if (($# < 2)); then
    sed -n '4s/^# //p' "$0" >&2
    exit 2
fi
survey=$1 program=$2
shift 2

grouping=${LAE_GROUPING:-healpix}
after=""
while (($#)) && [ "$1" != -- ]; do
    if [[ $1 =~ ^[0-9]+$ ]]; then
        after+=":$1"
    else
        # Productions that list their jobs are grouped by uniqpix. QID is -1 if not submitted.
        grouping=${LAE_GROUPING:-uniqpix}
        after+=$(python3 -c '
import csv, sys
try:
    with open(sys.argv[1], newline="", encoding="utf-8-sig") as file:
        ids = {int(row["QID"]) for row in csv.DictReader(file)}
except (OSError, KeyError, TypeError, ValueError) as error:
    sys.exit(f"{sys.argv[1]}: not a table of job ids in a column QID ({error!r})")
print("".join(f":{qid}" for qid in sorted(ids) if qid > 0))' "$1")
    fi
    shift
done
(($#)) && shift

# afterany, not afterok: one failed pixel must not hold back the others.
sbatch --parsable --job-name="lae-$survey-$program" ${after:+"--dependency=afterany$after"} \
    --nodes="${LAE_NODES:-1}" --ntasks-per-node="${LAE_RANKS_PER_NODE:-64}" \
    --time="${SBATCH_TIMELIMIT:-30}" <<EOF
#!/usr/bin/env bash
export OMP_NUM_THREADS=1
srun $(printf '%q ' desi_lae_afterburner --mpi "--$grouping" all --survey "$survey" --program "$program" "$@")
EOF
