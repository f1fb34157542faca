package mqpubsub

import (
	"errors"
	"io/fs"
	"os"
	"sync"

	"github.com/pocketmq/mq"
)

// directory is an embedded broker that URLs have opened.
type directory struct {
	broker *mq.Broker
	info   fs.FileInfo // It identifies the directory under any path.
	users  int
}

var (
	// directoriesMu is held while a broker opens or closes, so that nobody finds its directory locked by this process.
	directoriesMu sync.Mutex
	directories   = map[*directory]struct{}{}
)

// shareDirectory returns a handle of the broker in path, which closes with its last handle.
func shareDirectory(path string, opts *mq.Options) (handle, error) {
	directoriesMu.Lock()
	defer directoriesMu.Unlock()
	d, err := findOrOpen(path, opts)
	if err != nil {
		return handle{}, err
	}
	d.users++
	return handle{d.broker, sync.OnceValue(d.release)}, nil
}

func findOrOpen(path string, opts *mq.Options) (*directory, error) {
	if info, err := os.Stat(path); err == nil {
		for d := range directories {
			if os.SameFile(d.info, info) {
				return d, nil
			}
		}
	}
	b, err := mq.Open(path, opts)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	d := &directory{broker: b, info: info}
	directories[d] = struct{}{}
	return d, nil
}

func (d *directory) release() error {
	directoriesMu.Lock()
	defer directoriesMu.Unlock()
	d.users--
	if d.users > 0 {
		return nil
	}
	delete(directories, d)
	return d.broker.Close()
}
