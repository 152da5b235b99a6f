package config

import (
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// Polling, unlike inotify, sees through the links of a mounted ConfigMap.
const pollInterval = 2 * time.Second

// Live is a config whose modes follow its file.
type Live struct {
	path    string
	current atomic.Pointer[Config]
	// lastProblem keeps a standing problem from being logged on every poll.
	lastProblem string
}

// Open loads a config file, as [Load] does.
func Open(path string) (*Live, error) {
	config, err := Load(path)
	if err != nil {
		return nil, err
	}
	live := &Live{path: path}
	live.current.Store(config)
	return live, nil
}

// Config returns the config as it was opened, with the present modes. Callers
// must not change it.
func (l *Live) Config() *Config { return l.current.Load() }

// Run follows the file until ctx ends. A broken file changes nothing.
func (l *Live) Run(ctx context.Context) {
	if l.path != "" {
		wait.UntilWithContext(ctx, l.reload, pollInterval)
	}
}

func (l *Live) reload(ctx context.Context) {
	logger := klog.FromContext(ctx)
	problem := ""
	if loaded, err := Load(l.path); err != nil {
		problem = err.Error()
	} else {
		next := *l.Config()
		if next.Modes != loaded.Modes {
			next.Modes = loaded.Modes
			l.current.Store(&next)
			logger.Info("Switched modes", "modes", next.Modes)
		}
		if !reflect.DeepEqual(&next, loaded) {
			problem = "settings other than modes have changed; restart to apply them"
		}
	}
	if problem != "" && problem != l.lastProblem {
		logger.Error(nil, "Not applying the changed config", "path", l.path, "cause", problem)
	}
	l.lastProblem = problem
}
