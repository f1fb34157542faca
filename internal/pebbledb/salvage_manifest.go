package pebbledb

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pocketmq/mq/storage"
)

// table is a table file, and what the manifest says of it.
type table struct {
	name           string
	oldest, newest pebble.SeqNum
	listed         bool     // in the manifest
	blobs          []string // the files that its references stand for; empty where that is not known
}

// findTables returns the tables to read, oldest first. Those that the manifest does not list are left over from a flush or
// compaction, unless it is the manifest that is out of date.
func (s *salvager) findTables() []table {
	manifest, listed := s.readManifest()
	var newest pebble.SeqNum
	complete := len(listed) > 0
	unlisted := s.named("", tableSuffix)
	for _, t := range listed {
		newest = max(newest, t.newest)
		complete = complete && slices.Contains(unlisted, t.name)
		unlisted = slices.DeleteFunc(unlisted, func(name string) bool { return name == t.name })
	}
	var others []table
	for _, name := range unlisted {
		t := table{name: name}
		err := s.findAge(&t)
		switch {
		case err == nil && (!complete || t.newest > newest):
			others = append(others, t)
		case err != nil && !complete:
			s.reportFile(name, err)
			s.Unknown = true
		}
	}
	byAge := func(a, b table) int { return cmp.Or(cmp.Compare(a.oldest, b.oldest), cmp.Compare(a.newest, b.newest)) }
	slices.SortFunc(others, byAge)
	tables := slices.Concat(listed, others)
	if !complete && len(others) > 0 {
		if slices.Contains(s.names, manifest) {
			s.reportFile(manifest, storage.ErrCorrupt)
		} else {
			s.reportFile(manifest, fs.ErrNotExist)
		}
		s.Unknown = true
		tables = slices.DeleteFunc(tables, func(t table) bool { return !slices.Contains(s.names, t.name) })
		slices.SortStableFunc(tables, byAge)
	}
	return tables
}

// readManifest returns the name of the current manifest, and the tables in it or else in the newest that can be read.
func (s *salvager) readManifest() (current string, tables []table) {
	manifests := s.named(manifestPrefix, "")
	for _, pointer := range s.named(manifestPointerPrefix, "") {
		manifests = append(manifests, pointer[strings.LastIndex(pointer, ".")+1:])
	}
	if len(manifests) == 0 {
		return "MANIFEST", nil
	}
	for _, name := range slices.Backward(manifests) {
		err := catchPanic(func() (err error) {
			tables, err = s.tablesIn(name)
			return err
		})
		if err == nil && len(tables) > 0 {
			break
		}
	}
	return manifests[len(manifests)-1], tables
}

func (s *salvager) tablesIn(manifest string) (tables []table, err error) {
	if !slices.Contains(s.names, manifest) {
		return nil, fs.ErrNotExist
	}
	opts := s.opts.Clone()
	opts.FS = manifestFS{s.disk, manifest}
	db, err := pebble.Open(s.dir, opts)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	return listTables(db), nil
}

// manifestFS shows Pebble a directory that holds only a manifest, and the pointers that it needs for that.
type manifestFS struct {
	vfs.FS
	manifest string
}

func (m manifestFS) List(string) ([]string, error) {
	return append(pointersTo(m.manifest), m.manifest), nil
}

// Lock does nothing, since Salvage has the lock.
func (manifestFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }
