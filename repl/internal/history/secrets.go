package history

import (
	"regexp"
	"slices"
	"sync"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/home"
)

const secretWords = `pass(?:w|phrase|\b|_)|pwd|(?:\b|_)pw(?:\b|_)|secret|token|credential|authoriz|(?:\b|_)auth(?:\b|_)|cookie|(?:api|access|private)[-_]?key`

// secretName matches the name of a variable, a key or a flag that is likely to hold a secret.
var secretName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)` + secretWords) })

// secretText matches text that carries a secret inside it.
var secretText = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)://[^\s/"']*:\S*@|://[^\s/"':]{16,}@|\w:\S+@tcp\(` + // addresses
		`|(?:` + secretWords + `)[\w-]*(?:\\?["']?\s*[:=]\s*\\?["'][^"']|=[^\s=]|: \S)` + // settings and headers
		`|[?&](?:key|sig|signature)=|\bbearer\s+\S|\bbasic\s+[\w+/]{8}|identified\s.*\bby\s|\bpassword\s+\\?["']|PRIVATE KEY-----`)
})

// bareSecret matches the password of an address, or the value of a flag, between the groups that surround it.
var bareSecret = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(://[^\s/:]*:)\S*(@)|(\s--?[\w-]*(?:` + secretWords + `)[\w-]*[= ])\S+`)
})

// secretByOption says of each option's name whether any kind of data source declares it secret.
func secretByOption(drivers []connectors.Driver) map[string]bool {
	secret := map[string]bool{}
	for _, driver := range drivers {
		for _, option := range driver.Options {
			secret[option.Name] = secret[option.Name] || option.Secret
		}
	}
	return secret
}

// savedSecrets lists the text in the secret options of the saved data sources.
// It catches what reached them through a function that another file defines.
func savedSecrets(h *home.Home) (secrets []string) {
	sources, _ := h.DataSources() // the readable ones will do
	options := secretByOption(h.Drivers())
	for _, source := range sources {
		for name, setting := range source.Settings {
			if options[name] {
				secrets = append(secrets, textsOf(setting)...)
			}
		}
	}
	return slices.DeleteFunc(secrets, func(secret string) bool { return secret == "" })
}

func textsOf(setting graph.Setting) []string {
	texts := []string{setting.Text}
	for _, element := range setting.List {
		texts = append(texts, textsOf(element)...)
	}
	for _, entry := range setting.Dict {
		texts = append(texts, textsOf(entry.Setting)...)
	}
	return texts
}
