package simdisk

// Size returns the total size of the files whose names contain part.
func (d *Disk) Size(part string) (bytes int64) {
	for _, name := range d.Files(part) {
		if info, err := d.mem.Stat(dir + name); err == nil { // or else it has just been removed
			bytes += info.Size()
		}
	}
	return bytes
}
