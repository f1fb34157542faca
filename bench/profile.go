package main

import (
	"bytes"
	"os"
	"regexp"
	"runtime/pprof"

	"github.com/google/pprof/profile"

	"github.com/pocketmq/mq/bench/internal/load"
)

// runProfiled is run with a CPU profile, which it saves or draws on as the job says.
func (j job) runProfiled() (load.Sample, error) {
	var data bytes.Buffer
	if err := pprof.StartCPUProfile(&data); err != nil {
		return load.Sample{}, err
	}
	sample, err := j.run()
	pprof.StopCPUProfile()
	if err == nil && j.CPUProfile != "" {
		err = os.WriteFile(j.CPUProfile, data.Bytes(), 0o644)
	}
	if err != nil || !j.LockShare {
		return sample, err
	}
	p, err := profile.Parse(&data)
	if err == nil {
		sample.Values[load.Locked] = 100 * lockShare(p)
	}
	return sample, err
}

// The engine and its journal hold the lock, except in the calls that wait, take the lock, reach the store or precede it.
var (
	inEngine = regexp.MustCompile(`/internal/engine(/journal)?\.`)
	unlocked = regexp.MustCompile(`^(sync\.\(\*Mutex\)|runtime\.(selectgo|Gosched|chanrecv))|\.(CheckBatch|gather|Wait)$|/(pebbledb|replica|memstore)\.`)
)

// lockShare estimates from the names on their stacks what share of a profile's samples has fallen under the engine's lock.
func lockShare(p *profile.Profile) float64 {
	var all, locked int64
	for _, s := range p.Sample {
		var engine, free bool
		for _, location := range s.Location {
			for _, line := range location.Line {
				engine = engine || inEngine.MatchString(line.Function.Name)
				free = free || unlocked.MatchString(line.Function.Name)
			}
		}
		all += s.Value[0]
		if engine && !free {
			locked += s.Value[0]
		}
	}
	return float64(locked) / float64(max(all, 1))
}
