package lab

import (
	"errors"
	"os"
	"path/filepath"
	"time"
)

const (
	workDirPattern = "elbowroom-lab-*"
	workDirLock    = "lab.lock"
	// A killed run's logs stay this long, for whoever wants to know why.
	workDirGrace = time.Hour
)

// newWorkDir makes a cluster's private folder. The lock marks it as in use.
func newWorkDir() (string, *os.File, error) {
	sweepWorkDirs()
	dir, err := os.MkdirTemp("", workDirPattern)
	if err != nil {
		return "", nil, err
	}
	held, err := tryLock(filepath.Join(dir, workDirLock))
	if err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(dir))
	}
	return dir, held, nil
}

// sweepWorkDirs removes the folders of clusters that never got their Stop,
// which hold over 100 MB of etcd files each.
func sweepWorkDirs() {
	locks, _ := filepath.Glob(filepath.Join(os.TempDir(), workDirPattern, workDirLock))
	for _, path := range locks {
		if info, err := os.Stat(path); err != nil || time.Since(info.ModTime()) < workDirGrace {
			continue
		}
		if held, err := tryLock(path); err == nil {
			_ = errors.Join(os.RemoveAll(filepath.Dir(path)), held.Close()) // The next Start tries again.
		}
	}
}

func (c *Cluster) path(name string) string {
	return filepath.Join(c.Dir, name)
}

func (c *Cluster) writeFile(name string, content []byte) error {
	return os.WriteFile(c.path(name), content, 0o600)
}
