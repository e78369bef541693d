package aws

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"regexp"
	"strconv"
)

// mostUserData bounds what 16 kB of compressed user data may grow to.
const mostUserData = 1 << 20

var (
	// These read kubelet flags, shell, nodeadm's YAML and Bottlerocket's TOML alike.
	assignment     = regexp.MustCompile(`([A-Za-z][\w./-]*)"?[ \t]*=[ \t]*["']?([\w.-]+|[$` + "`" + `])`)
	maxPodsSetting = regexp.MustCompile(`(?:[^\w-]|--|^)(?:max-pods|maxPods)"?[ \t]*[=: ][ \t]*"?(\d+)`)
)

// userData is a node's boot script. It may hold secrets, so no more than a label of it goes into a message.
type userData string

func decodeUserData(encoded string) userData {
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return userData(encoded)
	}
	if unzipped, err := gzip.NewReader(bytes.NewReader(raw)); err == nil {
		raw, _ = io.ReadAll(io.LimitReader(unzipped, mostUserData))
	}
	return userData(raw)
}

// setting is what may be a node label. Its value is empty where it is worked out at boot.
type setting struct{ key, value string }

func (u userData) settings() []setting {
	var settings []setting
	for rest := string(u); ; {
		match := assignment.FindStringSubmatchIndex(rest)
		if match == nil {
			return settings
		}
		s := setting{key: rest[match[2]:match[3]], value: rest[match[4]:match[5]]}
		if s.value == "$" || s.value == "`" {
			s.value = ""
		}
		// The value may be the next key, as in --node-labels=a=b.
		settings, rest = append(settings, s), rest[match[4]:]
	}
}

// maxPods is zero where the script does not fix it.
func (u userData) maxPods() int64 {
	match := maxPodsSetting.FindStringSubmatch(string(u))
	if match == nil {
		return 0
	}
	pods, err := strconv.ParseInt(match[1], 10, 32)
	if err != nil {
		return 0
	}
	return pods
}
