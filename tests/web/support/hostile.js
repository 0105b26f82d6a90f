// What a host might write to break a page.

export const MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>';
export const LINK = "javascript:alert(2)";

export const HOSTILE = [
  {
    serverId: "markup",
    name: MARKUP,
    players: 3,
    version: "<script>alert(3)</script>",
    meta: {
      map: LINK,
      "<i>key</i>": "\u001b[2J\u001b]0;title\u0007",
      host: LINK,
      location: "constructor",
    },
  },
  {
    serverId: "rtl",
    name: "שרת עברי",
    players: 2,
    version: "1",
    meta: { map: "\u2069\u202eevil", "<i>key</i>": { nested: "</dd><a href=//x>" } },
  },
  '{"serverId":"proto","name":"W","ip":"203.0.113.1","port":1,"players":1,"maxPlayers":0,"meta":{"__proto__":"x"}}',
];
