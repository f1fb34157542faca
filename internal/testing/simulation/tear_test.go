package simulation

import (
	"math/rand/v2"
	"slices"

	"github.com/pocketmq/mq/internal/testing/simdisk"
)

const sectorBytes = 512

// tear returns the disk after a power cut that a share of the unsynced sectors and files survived. It stands in
// for [simdisk.Disk.Tear], which draws its numbers in the order of a map, so that no seed repeats it.
func tear(d *simdisk.Disk, percent int, rng *rand.Rand) *simdisk.Disk {
	synced, written := d.CutPower(), d.Kill()
	survives := func() bool { return rng.IntN(100) < percent }
	for _, name := range written.Files("") {
		var err error
		var old []byte
		if synced.Edit(name, func(data []byte) []byte { old = slices.Clone(data); return data }) == nil {
			err = written.Edit(name, func(data []byte) []byte { return mixSectors(old, data, survives) })
		} else if !survives() {
			err = written.Remove(name)
		}
		if err != nil {
			panic(err) // the file is there, and the disk in memory
		}
	}
	return written.Kill() // makes the edits durable
}

// mixSectors lays the sectors that survive over a file's synced data. Zeros fill any gap before one.
func mixSectors(synced, written []byte, survives func() bool) []byte {
	at := 0
	for sector := range slices.Chunk(written, sectorBytes) {
		if end := at + len(sector); survives() {
			synced = append(synced, make([]byte, max(end-len(synced), 0))...)
			copy(synced[at:], sector)
		}
		at += len(sector)
	}
	return synced
}
