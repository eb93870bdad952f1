// Makes UTC the local zone of Date, which goja would take from the machine.
// Returns the constructor that scripts see.
(function (NativeDate) {
  const prototype = NativeDate.prototype;
  const define = (object, name, value) =>
    Object.defineProperty(object, name, { value, writable: true, configurable: true });

  const setUTCFullYear = prototype.setUTCFullYear;
  define(prototype, "setUTCFullYear", function (...parts) {
    if (isNaN(this)) this.setTime(0);
    return setUTCFullYear.apply(this, parts);
  });
  for (const unit of ["FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds"]) {
    define(prototype, "get" + unit, prototype["getUTC" + unit]);
    define(prototype, "set" + unit, prototype["setUTC" + unit]);
  }
  define(prototype, "getDay", prototype.getUTCDay);
  define(prototype, "getTimezoneOffset", function () { return isNaN(this) ? NaN : 0; });
  define(prototype, "getYear", function () { return this.getUTCFullYear() - 1900; });
  define(prototype, "setYear", function (year) {
    return this.setUTCFullYear(year >= 0 && year <= 99 ? 1900 + Number(year) : year);
  });

  const formats = {
    toString: (p) => `${formats.toDateString(p)} ${formats.toTimeString(p)}`,
    toDateString: (p) => `${p.weekday} ${p.monthName} ${p.day} ${p.year}`,
    toTimeString: (p) => `${p.clock} GMT+0000 (UTC)`,
    toLocaleString: (p) => `${formats.toLocaleDateString(p)}, ${p.clock}`,
    toLocaleDateString: (p) => `${p.month}/${p.day}/${p.year}`,
    toLocaleTimeString: (p) => p.clock,
  };
  for (const name of Object.keys(formats)) {
    define(prototype, name, function (locale, options) {
      if (options !== undefined) {
        throw new TypeError(`${name} takes no options; use DateUtil.timeStamp2Date(date, pattern)`);
      }
      if (isNaN(this)) return "Invalid Date";
      const [weekday, day, monthName, year, clock] = this.toUTCString().split(/,? /);
      const month = `${this.getUTCMonth() + 1}`.padStart(2, "0");
      return formats[name]({ weekday, day, month, monthName, year, clock });
    });
  }

  // Outside the ISO form, a zone later in the text overrides the one put first.
  const iso = /^(?:\d{4}|[+-]\d{6})(?:-\d\d){0,2}(T[\d:.,]+)?(Z|[+-]\d\d:?\d\d)?$/;
  function parse(value) {
    const text = `${value}`;
    const match = iso.exec(text);
    if (!match) return NativeDate.parse("UTC " + text);
    return NativeDate.parse(match[1] && !match[2] ? text + "Z" : text);
  }

  function Date(...parts) {
    if (!new.target) return new NativeDate().toString();
    if (parts.length > 1) {
      parts = [NativeDate.UTC(...parts)];
    } else if (parts.length === 1 && !(parts[0] instanceof NativeDate)) {
      const isText = typeof parts[0] === "string" || (parts[0] instanceof Object && isNaN(parts[0]));
      if (isText) parts = [parse(parts[0])];
    }
    return Reflect.construct(NativeDate, parts, new.target);
  }
  Date.prototype = prototype;
  define(prototype, "constructor", Date);
  define(Date, "parse", parse);
  define(Date, "now", NativeDate.now);
  define(Date, "UTC", NativeDate.UTC);
  return Date;
})
