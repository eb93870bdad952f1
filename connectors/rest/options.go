package rest

import "tap/connectors"

func sourceOptions() []connectors.Option {
	const text, nested = connectors.OptionText, connectors.OptionJSON
	return []connectors.Option{
		{Name: "url", Type: text, Required: true, Secret: true, Help: "The API's address, which each stream's path is added to"},
		{Name: "headers", Type: nested, Secret: true, Help: "A dict of headers for every request"},
		{Name: "params", Type: nested, Secret: true, Help: "A dict of query parameters for every request, such as an API key"},
		{Name: "streams", Type: nested, Required: true, Keys: streamOptions(), Help: "A dict from each table's name to a dict of its settings"},
		{Name: "timeout", Type: text, Default: "60s", Help: "How long one request may take, with its whole response"},
		{Name: "retries", Type: text, Default: "5", Help: "How often a request is sent again after a failure that may pass, such as a timeout or a 503"},
		{Name: "retry_wait", Type: text, Default: "500ms", Help: "The wait before the first retry, which doubles with each up to 30s. A longer Retry-After is obeyed"},
		{Name: "tls_ca", Type: connectors.OptionPath, Help: "A PEM file of the issuers to trust, in place of the system's"},
		connectors.TimezoneOption,
	}
}

func streamOptions() []connectors.Option {
	const text, nested = connectors.OptionText, connectors.OptionJSON
	return []connectors.Option{
		{Name: "path", Type: text, Help: "Where the stream is, under url. By default the stream's name"},
		{Name: "params", Type: nested, Help: "A dict of query parameters for this stream. A list repeats a parameter"},
		{Name: "records", Type: text, Help: "The dotted path of the array of records. By default the response is the array"},
		{Name: "key_properties", Type: nested, Help: "A list of the fields that identify a record"},
		{Name: "replication_key", Type: text, Help: "The field that grows when a record changes"},
		{Name: "is_sorted", Type: connectors.OptionBool, Help: "True if records come in ascending order of replication_key"},
		{Name: "start_param", Type: text, Help: "The query parameter that carries the bookmark"},
		{Name: "check_errors", Type: connectors.OptionBool, Default: "true", Help: "False if a field such as errors in the response is no sign of a failure"},
		{Name: "pagination", Type: nested, Keys: paginationOptions(), Help: "A dict that says how to reach the next page. By default only a link to it is followed"},
	}
}

func paginationOptions() []connectors.Option {
	const text = connectors.OptionText
	return []connectors.Option{
		{Name: "type", Type: text, Required: true, Choices: []string{byPage, byOffset, byCursor, byLink, onePage}, Help: "One of page, offset, cursor and link, or none for the first page only"},
		{Name: "param", Type: text, Help: "The query parameter for the page, offset or cursor. By default that word"},
		{Name: "start", Type: text, Help: "The number of the first page or offset. By default page 1 and offset 0"},
		{Name: "size", Type: text, Help: "The number of records to ask for in a page"},
		{Name: "size_param", Type: text, Help: "The query parameter for size. By default per_page for page and link, else limit"},
		{Name: "next", Type: text, Help: "The dotted path of the next cursor or link. By default next_cursor for cursor, and the Link header or else next for link"},
		{Name: "next_header", Type: text, Help: "The response header that holds the next cursor or link, in place of next"},
		{Name: "last_record", Type: text, Help: "The dotted path, in a page's last record, of the field that is the next cursor, in place of next"},
		{Name: "has_more", Type: text, Help: "The dotted path of a boolean that is false on the last page"},
		{Name: "end_status", Type: text, Help: "The HTTP status, such as 404, with which the API answers past its last page"},
	}
}
