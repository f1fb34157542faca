package pebbledb

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
	"github.com/stretchr/testify/require"
)

// categoryFS notes the categories of the files that are created.
type categoryFS struct {
	vfs.FS
	categories sync.Map // by path
}

func (c *categoryFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	c.categories.Store(name, category)
	return c.FS.Create(name, category)
}

// sample is a closed store. Its table comes from a compaction, and its blob file from a rewrite that kept every third value.
type sample struct {
	*salvager
	disk       *categoryFS
	firstTable string // which a flush wrote
}

const sampleKeys = 300

func sampleKey(i int) []byte   { return fmt.Appendf(nil, "%03d", i) }
func sampleValue(i int) []byte { return fmt.Appendf(nil, "%01000d", i) }

func newSample(t *testing.T) sample {
	disk := &categoryFS{FS: vfs.NewMem()}
	require.NoError(t, disk.MkdirAll("db", 0o700))
	s := sample{disk: disk, salvager: &salvager{disk: disk, dir: "db"}}
	synctest.Test(t, func(t *testing.T) {
		store, err := Open(disk, "db", Options{})
		require.NoError(t, err)
		d := store.db.Load()
		for i := range 3 * sampleKeys {
			require.NoError(t, d.db.Set(userKey(sampleKey(i)), sampleValue(i), pebble.NoSync))
		}
		require.NoError(t, d.db.Flush())
		s.firstTable = listTables(d.db)[0].name
		for i := range 3 * sampleKeys {
			if i%3 != 0 {
				require.NoError(t, d.db.Delete(userKey(sampleKey(i)), pebble.NoSync))
			}
		}
		require.NoError(t, store.Compact(t.Context(), []byte("0"), []byte("a")))
		require.NoError(t, store.Close())
	})
	var err error
	s.names, err = disk.List("db")
	require.NoError(t, err)
	s.opts = &pebble.Options{FS: disk, Merger: historyMerger, ReadOnly: true, Logger: logger{Options{}.logger(), new(failStopFS)}}
	s.opts.EnsureDefaults()
	return s
}

func (s sample) only(t *testing.T, prefix, suffix string) string {
	names := s.named(prefix, suffix)
	require.Len(t, names, 1, "%s*%s among %v", prefix, suffix, s.names)
	return names[0]
}

func TestPebbleNamesItsFilesAsAssumed(t *testing.T) {
	s := newSample(t)
	pebbles, err := pebble.Peek("db", s.disk)
	require.NoError(t, err)
	manifest := s.disk.PathBase(pebbles.ManifestFilename)
	require.Contains(t, s.named(manifestPrefix, ""), manifest)
	require.Equal(t, s.only(t, manifestPointerPrefix, ""), s.only(t, pointerPrefix, "."+manifest))

	pebbles, err = pebble.Peek("db", manifestFS{s.disk, manifest})
	require.NoError(t, err)
	require.Equal(t, pebbleFormat, pebbles.FormatMajorVersion)
	require.Equal(t, manifest, s.disk.PathBase(pebbles.ManifestFilename))

	_, _, ok := wal.ParseLogFilename("000001" + logSuffix)
	require.True(t, ok)

	for name, want := range map[string]bool{s.firstTable: false, s.only(t, "", tableSuffix): true, s.only(t, "", blobSuffix): true} {
		category, _ := s.disk.categories.Load(s.disk.PathJoin("db", name))
		require.Equal(t, want, isCompaction(category.(vfs.DiskWriteCategory)), "%s is a %s", name, category)
	}
}

func TestPebbleLaysOutBlobFilesAsAssumed(t *testing.T) {
	s := newSample(t)
	db, err := pebble.Open("db", s.opts)
	require.NoError(t, err)
	tables, sizes := listTables(db), listBlobs(db)
	require.NoError(t, db.Close())
	name := s.only(t, "", blobSuffix)
	require.Len(t, tables, 1)
	require.Equal(t, []string{name}, tables[0].blobs)
	require.Equal(t, []string{name}, slices.Collect(maps.Keys(sizes)))

	blobs := &blobReader{disk: s.disk}
	defer blobs.close()
	file, err := blobs.get(s.path(name))
	require.NoError(t, err)
	layout, err := file.reader.Layout()
	require.NoError(t, err)
	var blocks []string
	for _, at := range file.index.blocks {
		blocks = append(blocks, fmt.Sprintf("offset=%d length=%d", at.Offset, at.Length))
	}
	require.Equal(t, regexp.MustCompile(`offset=\d+ length=\d+`).FindAllString(layout, -1), blocks)
	require.NotEmpty(t, file.index.moved)
	require.Len(t, file.index.moved, strings.Count(layout, "-> physical block"))

	read := 0
	require.NoError(t, s.eachEntry(tables[0].name, func(e entry) bool {
		require.NotNil(t, e.handle)
		value, err := blobs.value(s.path(name), e.handle)
		require.NoError(t, err)
		require.Equal(t, sampleValue(3*read), value)
		read++
		return true
	}))
	require.Equal(t, sampleKeys, read)
}

func TestPebbleLogCanBeReadFromEachBlock(t *testing.T) {
	view := &tailFS{FS: vfs.NewMem()}
	db, err := pebble.Open("db", &pebble.Options{FS: view.FS, Logger: logger{}})
	require.NoError(t, err)
	for i := range 4 * logBlockBytes / 1000 {
		require.NoError(t, db.Set(sampleKey(i), sampleValue(i), pebble.Sync))
	}
	require.NoError(t, db.Close())
	logs, err := wal.Scan(wal.Dir{FS: view, Dirname: "db"})
	require.NoError(t, err)
	for from, readable := range map[int64]bool{logBlockBytes / 2: false, logBlockBytes: true, 3 * logBlockBytes: true} {
		view.from = from
		require.Equal(t, readable, intactLength(logs[0]) > logBlockBytes/2, "from %d", from)
	}
}

func TestPebbleNamesAStallForCompactionAsAssumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stalls []bool
		db, err := pebble.Open("db", &pebble.Options{
			FS: vfs.NewMem(), Logger: logger{}, DisableAutomaticCompactions: true, L0CompactionThreshold: 1, L0StopWritesThreshold: 1,
			EventListener: &pebble.EventListener{WriteStallBegin: func(info pebble.WriteStallBeginInfo) { stalls = append(stalls, awaitsCompaction(info)) }},
		})
		require.NoError(t, err)
		require.NoError(t, db.Set([]byte("a"), nil, pebble.NoSync))
		require.NoError(t, db.Flush())
		require.NoError(t, db.Set([]byte("z"), nil, pebble.NoSync))
		flushed := make(chan error)
		go func() { flushed <- db.Flush() }()
		synctest.Wait()
		require.Equal(t, []bool{true}, stalls)
		require.NoError(t, db.Compact(t.Context(), []byte("a"), []byte("b"), false))
		require.NoError(t, <-flushed)
		require.NoError(t, db.Close())
	})
}
