package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// schedulers name the variables in which a job learns its index and, from Slurm, the size of the job.
var schedulers = []struct{ index, count, first string }{
	{"JOB_COMPLETION_INDEX", "", ""}, // a Kubernetes Indexed Job
	{"SLURM_ARRAY_TASK_ID", "SLURM_ARRAY_TASK_COUNT", "SLURM_ARRAY_TASK_MIN"},
	{"SLURM_PROCID", "SLURM_NTASKS", ""},
}

// parseShard reads I/N, or auto or auto/N to take what is missing from the scheduler.
func parseShard(flag string) (shard, shards int, err error) {
	if flag == "" {
		return 0, 0, nil
	}
	index, count, _ := strings.Cut(flag, "/")
	first := 0
	if index == "auto" {
		for _, s := range schedulers {
			if index = os.Getenv(s.index); index != "" {
				count = cmp.Or(count, os.Getenv(s.count))
				first, _ = strconv.Atoi(os.Getenv(s.first)) // 0 where there is none
				break
			}
		}
		if index == "" {
			return 0, 0, errors.New("--shard auto: none of JOB_COMPLETION_INDEX, SLURM_ARRAY_TASK_ID and SLURM_PROCID is set; write --shard I/N")
		}
		if count == "" {
			return 0, 0, errors.New("--shard auto: the environment does not say how many shards there are; write --shard auto/N")
		}
	}
	shard, indexErr := strconv.Atoi(index)
	shards, countErr := strconv.Atoi(count)
	if shard -= first; indexErr != nil || countErr != nil || shard < 0 || shard >= shards {
		return 0, 0, fmt.Errorf("--shard %s/%s: write I/N, where I counts from 0 and is below N, such as 0/4", index, count)
	}
	return shard, shards, nil
}

// parseStart reads an RFC 3339 time or seconds since 1970.
func parseStart(flag string) (time.Time, error) {
	if flag == "" {
		return time.Time{}, nil
	}
	at, err := time.Parse(time.RFC3339, flag)
	if seconds, numberErr := strconv.ParseFloat(strings.TrimPrefix(flag, "@"), 64); numberErr == nil && seconds > 1e9 && seconds < 1e10 {
		at, err = time.UnixMilli(int64(seconds*1000)), nil
	}
	if err != nil {
		return at, fmt.Errorf("--start-at %q: write a time such as 2030-01-31T09:00:00Z, or seconds since 1970", flag)
	}
	return at, nil
}
