// Package fulldisk tests the broker on a filesystem that is really full. On Linux, from the repository's root:
//
//	.ci/with-small-disk go -C e2e test -count=1 ./fulldisk
package fulldisk
