package export

import (
	"regexp"
	"strings"
)

// shortestToken is the length from which a value that may be a credential is taken for one.
const shortestToken = 8

// detector tells secrets from plain settings. In doubt, a value is a secret.
type detector struct {
	secretName, plainName, plainSegment, plainParameter, plainAddress, credentialInText *regexp.Regexp
}

func newDetector() detector {
	const (
		secretWord = `pass|pwd|secret|token|credential|auth|cookie|signature|(^|[-_])pin$|key$`
		// A segment of a path could be a token if it is long and not a word.
		segment   = `([\w.~-]{0,11}|[a-z_-]+)`
		parameter = `(replicaSet|directConnection|authSource|tls|ssl|w|retryWrites|retryReads|readPreference|appName|\w+TimeoutMS)=[\w.-]*`
	)
	return detector{
		secretName:       regexp.MustCompile(`(?i)` + secretWord),
		plainName:        regexp.MustCompile(`(?i)^(accept|accept-language|content-type|user[-_]agent|start_date|end_date|(replication|primary)[-_]key)$`),
		plainSegment:     regexp.MustCompile(`^` + segment + `$`),
		plainParameter:   regexp.MustCompile(`^` + parameter + `$`),
		plainAddress:     regexp.MustCompile(`^(https?://[\w.:\[\]-]+(/` + segment + `)*|mongodb(\+srv)?://[\w.:,\[\]-]+(/[\w-]*)?(\?` + parameter + `(&` + parameter + `)*)?)$`),
		credentialInText: regexp.MustCompile(`(?i)://[^/]*@|://.*:.*@|\?.*=|(pass|pwd|secret|token|credential|auth|key)[\w-]*(=|: )|bearer `),
	}
}

func (d detector) isSecretName(name string) bool {
	return d.secretName.MatchString(name) && !d.plainName.MatchString(name)
}

// isSecretFlag reports whether the argument after a program's flag is a secret.
func (d detector) isSecretFlag(flag string) bool {
	return !strings.Contains(flag, "=") && (flag == "-p" || d.isSecretName(strings.TrimLeft(flag, "-")))
}

func (d detector) isSecret(text string, at spot) bool {
	switch {
	case at.named:
		return true
	case at.declared && len(at.path) == 1:
		return !d.plainAddress.MatchString(text)
	case d.credentialInText.MatchString(text):
		return true
	case d.plainName.MatchString(at.path[len(at.path)-1]):
		return false
	}
	return at.declared || at.suspect && len(text) >= shortestToken
}

// outline hints at an address by its scheme and hosts, where those are beyond doubt.
func outline(text string, at spot) string {
	parts := regexp.MustCompile(`^([a-z+]+://)(?:[^@/?#]*@)?([\w.:,\[\]-]+)(?:[/?][^@]*)?$`).FindStringSubmatch(text)
	if parts == nil || at.named {
		return ""
	}
	return ", at " + parts[1] + parts[2]
}
