id: shop
timezone: Europe/Amsterdam
